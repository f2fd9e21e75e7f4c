// Questions that need an answer, and notices of what came of them.

import { reasonOf } from "../api.js";
import { byId, h, render } from "../dom.js";
import { refresh } from "../live.js";
import { icon } from "./icons.js";
import { button, iconButton, problem } from "./widgets.js";

/** @import { Child } from "../dom.js" */

const NOTICE_MS = 6000;
const MAX_NOTICES = 4;

const dialog = /** @type {HTMLDialogElement} */ (byId("dialog"));
/** Counts dialogs and notices, to tell each from the one before. */
let serial = 0;
let openDialog = 0;

/**
 * Asks before a change. A failure shows in the dialog, which stays open for another try.
 * @param {object} question
 * @param {string} question.title
 * @param {Child} question.body
 * @param {string} question.verb
 * @param {boolean} [question.isDestructive] Starts with the focus on Cancel.
 * @param {(answers: Record<string, string>) => Promise<unknown>} question.run
 */
export function ask({ title, body, verb, isDestructive = false, run }) {
  const key = ++serial;
  const isOpen = () => openDialog === key && dialog.open;
  let isBusy = false;

  /** @param {SubmitEvent & { target: HTMLFormElement }} event */
  async function onsubmit(event) {
    event.preventDefault();
    if (isBusy) return;
    isBusy = true;
    draw("");
    try {
      await run(/** @type {Record<string, string>} */ (Object.fromEntries(new FormData(event.target))));
      if (isOpen()) closeDialog();
    } catch (error) {
      isBusy = false;
      if (isOpen()) draw(reasonOf(error));
      else notify("bad", reasonOf(error));
    }
    refresh();
  }

  /** @param {string} reason */
  function draw(reason) {
    const confirm = { class: isDestructive ? "danger" : "primary", "aria-disabled": isBusy, autofocus: !isDestructive };
    const buttons = [
      button(isBusy ? "Hide" : "Cancel", closeDialog, { autofocus: isDestructive }),
      h("button.button", confirm, isBusy ? "Working…" : verb),
    ];
    render(dialog, h("form", { key, onsubmit }, frame(title, [body, problem(reason)], buttons)));
  }

  openDialog = key;
  draw("");
  dialog.showModal();
}

/**
 * @param {string} title
 * @param {Child} body
 */
export function inform(title, body) {
  openDialog = ++serial;
  render(dialog, h("div", { key: openDialog }, frame(title, body, button("Close", closeDialog))));
  dialog.showModal();
}

/**
 * @param {string} title
 * @param {Child} body
 * @param {Child} buttons
 */
function frame(title, body, buttons) {
  return [h("h2", { id: "dialog-title" }, title), h("div.stack", null, body), h("div.actions", null, buttons)];
}

export function closeDialog() {
  dialog.close();
}

/**
 * Makes a change that is easily undone, and so needs no question.
 * @param {Promise<unknown>} change
 * @param {Child} success
 */
export async function attempt(change, success) {
  try {
    await change;
    notify("good", success);
  } catch (error) {
    notify("bad", reasonOf(error));
  }
  refresh();
}

/** @type {{ key: number, tone: string, content: Child }[]} */
let notices = [];

/**
 * Good news goes by itself. The rest stays until it is dismissed.
 * @param {"good" | "warn" | "bad"} tone
 * @param {Child} content
 */
export function notify(tone, content) {
  const key = ++serial;
  setNotices([...notices, { key, tone, content }].slice(-MAX_NOTICES));
  if (tone === "good") setTimeout(dismiss, NOTICE_MS, key);
}

export function clearNotices() {
  setNotices([]);
}

/** @param {number} key */
function dismiss(key) {
  setNotices(notices.filter((notice) => notice.key !== key));
}

/** @param {typeof notices} next */
function setNotices(next) {
  notices = next;
  const items = notices.map(({ key, tone, content }) => {
    const close = iconButton("close", "Dismiss", () => dismiss(key), "Escape");
    return h(
      "div.notice",
      { key, class: tone },
      icon(tone === "good" ? "check" : "alert"),
      h("p", null, content),
      close,
    );
  });
  render(byId("notices"), items);
}
