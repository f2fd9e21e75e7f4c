// Tables, their order and their pages. Search, order and page live in the address, so a link or a reload keeps them.

import { h } from "../dom.js";
import { count } from "../format.js";
import { redraw, refresh } from "../live.js";
import { offsetParam, param, setParams } from "../route.js";
import { emptyState, iconButton, searchBox } from "./widgets.js";

/** @import { Query } from "../api.js" */
/** @import { Child } from "../dom.js" */

/**
 * @template Row
 * @typedef {object} Column
 * @property {Child} title
 * @property {(row: Row) => Child} cell
 * @property {string} [class] `number` aligns right, `main` takes the spare width, `extra` is left off narrow screens.
 * @property {string} [sort]
 */

export const PAGE_SIZE = 50;

/**
 * @template Row
 * @param {object} table
 * @param {string} table.label
 * @param {Column<Row>[]} table.columns
 * @param {Row[]} table.rows
 * @param {(row: Row) => string | number} table.key
 * @param {(row: Row) => Child} [table.detail] What unfolds under a row, if anything.
 */
export function table({ label, columns, rows, key, detail }) {
  const body = rows.flatMap((row) => {
    const cells = columns.map((column) => h("td", { class: column.class }, column.cell(row)));
    const line = h("tr", { key: `row ${key(row)}`, "data-row": "" }, cells);
    const unfolded = detail?.(row);
    if (!unfolded) return [line];
    return [line, h("tr.detail", { key: `detail ${key(row)}` }, h("td", { colspan: columns.length }, unfolded))];
  });
  const head = h("thead", null, h("tr", null, columns.map(header)));
  return h("div.scroller", null, h("table", { "aria-label": label }, head, h("tbody", null, body)));
}

export function order() {
  return { sort: param("sort") || "name", descending: Boolean(param("descending")) };
}

/**
 * @template Row
 * @param {Column<Row>} column
 */
function header({ title, sort, class: classes }) {
  if (!sort) return h("th", { scope: "col", class: classes }, title);
  const now = order();
  const direction = now.sort !== sort ? null : now.descending ? "descending" : "ascending";
  const onclick = () => change({ sort, descending: direction ? !now.descending : sort !== "name", offset: 0 });
  return h("th", { scope: "col", class: classes, "aria-sort": direction }, h("button", { onclick }, title));
}

/** @param {Query} params */
export function change(params) {
  setParams(params);
  redraw();
  refresh();
}

/** @param {string} label */
export function search(label) {
  /** @param {{ target: HTMLInputElement }} event */
  const oninput = ({ target }) => change({ search: target.value, offset: 0 });
  return searchBox("search", label, { value: param("search"), oninput });
}

/** @param {string} things */
export function noMatch(things) {
  return emptyState("search", `No ${things} match`, "Try fewer letters, or another virtual host.");
}

/**
 * @param {{ offset: number, shown: number, total?: number, hasMore?: boolean }} page
 * @param {(offset: number) => void} [turn]
 */
export function pager({ offset, shown, total, hasMore }, turn = (offset) => change({ offset })) {
  const isLast = total === undefined ? !hasMore : offset + shown >= total;
  if (offset === 0 && isLast) return null;
  const range = `${count(offset + 1)}–${count(offset + shown)}${total === undefined ? "" : ` of ${count(total)}`}`;
  return h(
    "div.pager",
    null,
    h("span", null, range),
    iconButton("previous", "Previous page", () => turn(Math.max(0, offset - PAGE_SIZE)), "p", offset === 0),
    iconButton("next", "Next page", () => turn(offset + PAGE_SIZE), "n", isLast),
  );
}

/** @param {number} total */
export function lastOffset(total) {
  return Math.max(0, Math.ceil(total / PAGE_SIZE) - 1) * PAGE_SIZE;
}

/**
 * Searches and pages a list that the broker gives whole.
 * @template Row
 * @param {object} list
 * @param {string} list.label
 * @param {Column<Row>[]} list.columns
 * @param {Row[]} list.rows
 * @param {(row: Row) => string | number} list.key
 * @param {(row: Row) => (string | null)[]} list.words What a search looks in.
 */
export function searchedTable({ words, ...list }) {
  const wanted = param("search").toLowerCase();
  const found = list.rows.filter((row) => words(row).some((word) => word?.toLowerCase().includes(wanted)));
  if (found.length === 0) return noMatch(list.label.toLowerCase());
  const offset = Math.min(offsetParam(), lastOffset(found.length));
  const rows = found.slice(offset, offset + PAGE_SIZE);
  return [table({ ...list, rows }), pager({ offset, shown: rows.length, total: found.length })];
}
