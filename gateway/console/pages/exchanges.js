// The exchanges of a virtual host, and what they could not route.

import { at, get } from "../api.js";
import { h } from "../dom.js";
import { counted, rate } from "../format.js";
import { search, searchedTable } from "../ui/table.js";
import { badge, heading, name, number } from "../ui/widgets.js";

/** @import { Context, Page } from "../live.js" */
/** @import { Exchange } from "../types.js" */
/** @import { Column } from "../ui/table.js" */

/** @type {Column<Exchange>[]} */
const COLUMNS = [
  { title: "Name", class: "main", cell: (exchange) => name(exchange.name || "(default)") },
  { title: "Type", cell: (exchange) => badge("plain", exchange.type) },
  { title: "In/s", class: "number extra", cell: (exchange) => number(exchange.rates.published, rate) },
  { title: "Published", class: "number extra", cell: (exchange) => number(exchange.published) },
  { title: "Unroutable", class: "number", cell: (exchange) => number(exchange.unroutable) },
];

/**
 * @param {Context} context
 * @returns {Page}
 */
export function exchangesPage({ vhost }) {
  /** @type {Exchange[]} */
  let rows;
  return {
    title: "Exchanges",
    async load(signal) {
      rows = await get(at("vhosts", vhost, "exchanges"), signal);
    },
    view() {
      const list = searchedTable({
        label: "Exchanges",
        columns: COLUMNS,
        rows,
        key: (exchange) => exchange.name,
        words: (exchange) => [exchange.name, exchange.type],
      });
      return [
        heading("Exchanges", counted(rows.length, "exchange"), search("Search exchanges")),
        h("div.card", null, list),
      ];
    },
  };
}
