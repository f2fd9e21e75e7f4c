// Lists waiting messages, and lets the operator read and choose them.
//
// The list follows its queue only until something in it is chosen or open. An action applies to what is on the screen:
// the chosen ids, or else the selector that the list was loaded with, never one that is still being typed.

import { Failure, get, reasonOf } from "../api.js";
import { h } from "../dom.js";
import { count, size } from "../format.js";
import { redraw, refresh } from "../live.js";
import { offsetParam, param, setParams } from "../route.js";
import { icon } from "../ui/icons.js";
import { PAGE_SIZE, pager, table } from "../ui/table.js";
import { button, card, emptyState, problem, searchBox } from "../ui/widgets.js";
import { preview } from "./body.js";
import { MAX_BODY, reader } from "./reader.js";

/** @import { Address, Query } from "../api.js" */
/** @import { Child } from "../dom.js" */
/** @import { Message } from "../types.js" */
/** @import { Column } from "../ui/table.js" */

/**
 * What an action would apply to.
 * @typedef {object} Scope
 * @property {string[]} ids Those that are chosen, if any.
 * @property {string} selector
 * @property {boolean} isEmpty
 * @property {() => void} reload Call it once the action is done.
 */

const PREVIEW_BYTES = 512;

export class Browser {
  /** @type {Message[]} */
  messages = [];
  #address;
  #hasMore = false;
  #selector = "";
  #offset = 0;
  /** @type {Failure | null} */
  #refusal = null;
  /** @type {Set<string>} */
  #chosen = new Set();
  /** @type {Map<string, () => Child>} */
  #open = new Map();
  #mustLoad = true;
  #loadedVersion = "";
  #isStale = false;

  /** @param {Address} address */
  constructor(address) {
    this.#address = address;
  }

  /**
   * @param {AbortSignal} signal
   * @param {string} [version] Changes when the queue does. Without one, the list is always fetched.
   */
  async load(signal, version) {
    const hasChanged = version === undefined || version !== this.#loadedVersion;
    // A selector may have the broker search the whole queue, so it is not run again unasked.
    const isHeld = () => this.#chosen.size > 0 || this.#open.size > 0 || this.#selector !== "";
    this.#isStale = hasChanged && isHeld() && !this.#mustLoad;
    if (!this.#mustLoad && (!hasChanged || isHeld())) return;

    const [selector, offset] = [param("selector"), offsetParam()];
    /** @type {Message[]} */
    let found = [];
    let refusal = null;
    try {
      found = await get(this.#address, signal, { selector, offset, limit: PAGE_SIZE + 1, max_body: PREVIEW_BYTES });
    } catch (error) {
      if (!(error instanceof Failure && [400, 403].includes(error.status))) throw error;
      refusal = error;
    }
    if (!this.#mustLoad && isHeld()) return;
    if (found.length === 0 && offset > 0 && !refusal) {
      setParams({ offset: 0 });
      await this.load(signal, version);
      return;
    }

    this.messages = found.slice(0, PAGE_SIZE);
    [this.#selector, this.#offset, this.#refusal] = [selector, offset, refusal];
    [this.#hasMore, this.#loadedVersion, this.#mustLoad] = [found.length > PAGE_SIZE, version ?? "", false];
    const listed = new Set(this.messages.map(({ id }) => id));
    this.#chosen = new Set([...this.#chosen].filter((id) => listed.has(id)));
    this.#open = new Map([...this.#open].filter(([id]) => listed.has(id)));
  }

  /** @param {Query} [params] */
  reload(params = {}) {
    setParams(params);
    this.#mustLoad = true;
    refresh();
  }

  /**
   * @param {object} parts
   * @param {Column<Message>[]} parts.columns Those between the body and its size.
   * @param {(scope: Scope) => Child} parts.actions
   * @param {Child} parts.empty
   */
  view({ columns, actions, empty }) {
    if (this.#refusal?.status === 403) {
      return card("Messages", null, emptyState("lock", "You may not read these messages", reasonOf(this.#refusal)));
    }
    const ids = [...this.#chosen];
    const scope = { ids, selector: this.#selector, isEmpty: this.messages.length === 0, reload: () => this.reload() };
    const aside = h(
      "div.actions",
      null,
      ids.length > 0 && h("span.chosen", null, `${count(ids.length)} chosen`),
      actions(scope),
    );
    return card("Messages", aside, this.#selectorForm(), this.#list(columns, empty));
  }

  #selectorForm() {
    /** @param {SubmitEvent & { target: HTMLFormElement }} event */
    const onsubmit = (event) => {
      event.preventDefault();
      this.reload({ selector: String(new FormData(event.target).get("selector")).trim(), offset: 0 });
    };
    /** @param {{ target: HTMLInputElement }} event */
    const oninput = ({ target }) => void (target.value === "" && this.reload({ selector: "", offset: 0 }));
    const box = searchBox("filter", "Selector", {
      name: "selector",
      class: "code",
      placeholder: "Selector, such as region = 'eu' AND JMSPriority > 4",
      value: param("selector"),
      "aria-invalid": this.#refusal !== null,
      oninput,
    });
    const again = this.#isStale && button("Refresh the list", () => this.reload(), { icon: "replay", class: "quiet" });
    return h("form.tools", { onsubmit }, box, h("button.button", null, "Apply"), again);
  }

  /**
   * @param {Column<Message>[]} columns
   * @param {Child} empty
   */
  #list(columns, empty) {
    const rows = this.messages;
    if (this.#refusal) return h("div.inset", null, problem(reasonOf(this.#refusal)));
    if (rows.length === 0 && !this.#selector) return empty;
    if (rows.length === 0) {
      return emptyState("filter", "No messages match", "A selector looks at headers and properties, not at bodies.");
    }
    /** @type {Column<Message>[]} */
    const all = [
      { title: this.#tickAll(), class: "tick", cell: (message) => this.#tick(message) },
      { title: "Body", class: "main clipped", cell: (message) => this.#opener(message) },
      ...columns,
      { title: "Size", class: "number extra", cell: (message) => size(message.size) },
    ];
    const page = { offset: this.#offset, shown: rows.length, hasMore: this.#hasMore };
    return [
      table({ label: "Messages", columns: all, rows, key: ({ id }) => id, detail: ({ id }) => this.#open.get(id)?.() }),
      pager(page, (offset) => this.reload({ offset })),
    ];
  }

  #tickAll() {
    const checked = this.messages.every(({ id }) => this.#chosen.has(id));
    const onchange = () => {
      this.#chosen = new Set(checked ? [] : this.messages.map(({ id }) => id));
      redraw();
    };
    const state = { checked, indeterminate: !checked && this.#chosen.size > 0 };
    return h("input", { type: "checkbox", "aria-label": "Choose the whole page", "data-key": "a", onchange, ...state });
  }

  /** @param {Message} message */
  #tick(message) {
    const onchange = () => {
      if (!this.#chosen.delete(message.id)) this.#chosen.add(message.id);
      redraw();
    };
    const label = `Choose message ${this.#offset + this.messages.indexOf(message) + 1}`;
    return h("input", { type: "checkbox", "aria-label": label, checked: this.#chosen.has(message.id), onchange });
  }

  /** @param {Message} message */
  #opener(message) {
    const { id } = message;
    const fetchWhole = async () => (await get(this.#address, undefined, { id, limit: 1, max_body: MAX_BODY }))[0];
    const onclick = () => {
      if (!this.#open.delete(id)) this.#open.set(id, reader(message, fetchWhole));
      redraw();
    };
    const props = { "data-primary": "", "aria-expanded": this.#open.has(id), onclick };
    return h("button.opener", props, icon("next"), h("span.code", null, preview(message)));
  }
}
