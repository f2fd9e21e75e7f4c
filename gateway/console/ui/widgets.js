// The small parts that pages are made of.

import { h } from "../dom.js";
import { count, fromNow, moment } from "../format.js";
import { linkTo } from "../route.js";
import { icon } from "./icons.js";

/** @import { Child, Children } from "../dom.js" */
/** @import { Icon } from "./icons.js" */

/** @typedef {"good" | "warn" | "bad" | "plain"} Tone */

export function brand() {
  return h("div.brand", null, h("img", { src: "console/icon.svg", alt: "" }), h("span", null, "Crossdock"));
}

/**
 * Someone else's text, with its spaces kept, and unable to turn the direction of what is around it.
 * @param {string} text
 */
export function name(text) {
  return h("bdi", null, text);
}

/**
 * @param {string} queue
 * @param {Record<string, unknown>} [props]
 */
export function queueLink(queue, props) {
  return h("a", { href: linkTo("queue", { name: queue }), ...props }, name(queue));
}

/**
 * One that is off can still hold the focus, which a disabled button would drop.
 * @param {string} label
 * @param {() => unknown} action
 * @param {{ icon?: Icon, shortcut?: string, isOff?: boolean } & Record<string, unknown>} [options]
 */
export function button(label, action, { icon: picture, shortcut, isOff, ...props } = {}) {
  const state = { "data-key": shortcut, "aria-keyshortcuts": shortcut, "aria-disabled": isOff || null };
  const onclick = () => void (isOff || action());
  return h("button.button", { type: "button", onclick, ...state, ...props }, picture && icon(picture), label);
}

/**
 * @param {Icon} picture
 * @param {string} label
 * @param {() => unknown} action
 * @param {string} [shortcut]
 * @param {boolean} [isOff]
 */
export function iconButton(picture, label, action, shortcut, isOff) {
  return button("", action, { icon: picture, shortcut, isOff, class: "bare", "aria-label": label, title: label });
}

/**
 * Buttons of which one is pressed.
 * @template T
 * @param {string} label
 * @param {[T, Child][]} choices
 * @param {T} chosen
 * @param {(choice: T) => void} choose
 */
export function segments(label, choices, chosen, choose) {
  const buttons = choices.map(([choice, text]) => {
    const props = { key: choice, type: "button", "aria-pressed": choice === chosen, onclick: () => choose(choice) };
    return h("button", props, text);
  });
  return h("div.segments", { role: "group", "aria-label": label }, buttons);
}

/**
 * @param {string} label
 * @param {Child} control
 * @param {string} [hint]
 */
export function field(label, control, hint) {
  return h("div.field", null, h("label", null, h("span", null, label), control), hint && h("small", null, hint));
}

/**
 * @param {Icon} picture
 * @param {string} label
 * @param {Record<string, unknown>} props
 */
export function searchBox(picture, label, props) {
  const plain = { type: "search", autocomplete: "off", autocapitalize: "off", spellcheck: "false" };
  const input = h("input", { ...plain, "aria-label": label, placeholder: label, "data-key": "/", ...props });
  return h("div.search", null, icon(picture), input, h("kbd", { "aria-hidden": true }, "/"));
}

/**
 * @param {Tone} tone
 * @param {string} label
 */
export function badge(tone, label) {
  return h("span.badge", { class: tone }, label);
}

/**
 * @param {Tone} tone
 * @param {string} title
 * @param {Child} detail
 * @param {Child} [action]
 */
export function callout(tone, title, detail, action) {
  const words = h("p", null, h("strong", null, `${title}. `), detail);
  return h("div.callout", { class: tone }, icon("alert"), words, action);
}

/** @param {string} reason */
export function problem(reason) {
  return reason && h("div.callout.bad", { role: "alert" }, icon("alert"), h("p", null, reason));
}

/**
 * @param {Icon} picture
 * @param {string} title
 * @param {Child} detail
 * @param {Child} [action]
 */
export function emptyState(picture, title, detail, action) {
  return h("div.empty", null, icon(picture), h("h3", null, title), h("p", null, detail), action);
}

/**
 * @param {Child} title
 * @param {Child} detail
 * @param {Children} actions
 */
export function heading(title, detail, ...actions) {
  const words = h("div", null, h("h1", null, title), h("p", null, detail));
  return h("div.heading", null, words, h("div.actions", null, actions));
}

/**
 * @param {string} title
 * @param {Child} aside
 * @param {Children} content
 */
export function card(title, aside, ...content) {
  const head = h("div.bar", null, h("h2", null, title), aside);
  return h("section.card", { "aria-label": title, tabindex: -1 }, head, content);
}

/** @param {[label: string, value: Child, note: Child][]} figures */
export function tiles(figures) {
  const items = figures.map(([label, value, note]) =>
    h("div", null, h("dt", null, label), h("dd.figure", null, value), h("dd.note", null, note)),
  );
  return h("dl.tiles.card", null, items);
}

/**
 * Names and their values, without those that have none.
 * @param {[string, Child][]} pairs
 */
export function facts(pairs) {
  const rows = pairs
    .filter(([, value]) => value != null && value !== false)
    .map(([label, value]) => h("div", { key: label }, h("dt", null, name(label)), h("dd", null, value)));
  return h("dl.facts", null, rows);
}

/**
 * Zero is faint, so that the other numbers of a table stand out.
 * @param {number} value
 * @param {(value: number) => string} [format]
 */
export function number(value, format = count) {
  return h("span", { class: value === 0 && "faint" }, format(value));
}

export function nothing() {
  return h("span.faint", null, "–");
}

/** @param {number | null} time */
export function when(time) {
  return time == null ? nothing() : h("time", { title: moment(time) }, fromNow(time));
}
