// Keyboard shortcuts. A control names its own in `data-key`, so a shortcut works exactly when its control is there.

import { h } from "./dom.js";
import { inform } from "./ui/dialog.js";

const SHORTCUTS = [
  ["Go to the overview, queues, exchanges", "g o", "g q", "g e"],
  ["Go to scheduled messages, subscriptions", "g s", "g u"],
  ["Go to connections, bridges, the cluster", "g c", "g b", "g l"],
  ["Choose a virtual host", "g v"],
  ["Search, or write a selector", "/"],
  ["Next row, previous row", "j", "k"],
  ["Open the row", "Enter"],
  ["Next page, previous page", "n", "p"],
  ["Choose the message, or the whole page", "x", "a"],
  ["Replay, move, delete", "r", "m", "d"],
  ["Send a test message", "s"],
  ["Freeze or resume live updates", "f"],
  ["Leave a field or a dialog", "Esc"],
];

let prefix = "";

export function showShortcuts() {
  const rows = SHORTCUTS.map(([meaning, ...keys]) => {
    const caps = keys.map((key) => h("kbd", null, key));
    return h("div", null, h("dt", null, meaning), h("dd", null, caps));
  });
  inform("Keyboard shortcuts", h("dl.shortcuts", null, rows));
}

/** @param {KeyboardEvent} event */
export function handleKey(event) {
  // AltGr, which some layouts need for `/`, arrives as Ctrl and Alt.
  const isChord = (event.ctrlKey || event.metaKey || event.altKey) && !event.getModifierState("AltGraph");
  if (isChord || event.key === "Shift" || document.querySelector("dialog[open]")) return;
  const target = /** @type {HTMLElement} */ (event.target);
  const key = prefix + event.key;
  prefix = "";

  if (target.matches("input:not([type=checkbox]), textarea, select")) {
    if (key === "Escape") leave(target);
    else if (key === "ArrowDown" && target.matches("[data-key='/']")) step(target, 1);
    else return;
  } else if (key === "g") prefix = "g ";
  else if (key === "j" || (key === "ArrowDown" && target.closest("[data-row]"))) step(target, 1);
  else if (key === "k" || (key === "ArrowUp" && target.closest("[data-row]"))) step(target, -1);
  else if (key === "x") target.closest("[data-row]")?.querySelector("input")?.click();
  else if (!press(key)) return;
  event.preventDefault();
}

/** @param {Element} field */
function leave(field) {
  const region = field.closest("section[tabindex]") ?? document.querySelector("main");
  if (region instanceof HTMLElement) region.focus({ preventScroll: true });
}

/** @param {string} key */
function press(key) {
  const control = document.querySelector(`[data-key="${CSS.escape(key)}"]`);
  if (!(control instanceof HTMLElement)) return false;
  if (control.matches("input:not([type=checkbox]), select")) control.focus();
  else control.click();
  return true;
}

/**
 * @param {Element} from
 * @param {1 | -1} direction
 */
function step(from, direction) {
  const rows = [...document.querySelectorAll("[data-row]:has([data-primary])")];
  const side = direction > 0 ? Node.DOCUMENT_POSITION_FOLLOWING : Node.DOCUMENT_POSITION_PRECEDING;
  const beyond = rows.filter((row) => !row.contains(from) && from.compareDocumentPosition(row) & side);
  const control = beyond.at(direction > 0 ? 0 : -1)?.querySelector("[data-primary]");
  if (control instanceof HTMLElement) control.focus();
}
