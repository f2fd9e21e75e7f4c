// Replaying, moving, deleting and cancelling messages. Each says exactly which messages it means, and asks first.

import { at, atQueue, get, post } from "../api.js";
import { byId, h, render } from "../dom.js";
import { count, counted } from "../format.js";
import { ask, notify } from "../ui/dialog.js";
import { button, field, name } from "../ui/widgets.js";

/** @import { Address } from "../api.js" */
/** @import { Child } from "../dom.js" */
/** @import { Acted, Queue, Queues } from "../types.js" */
/** @import { Icon } from "../ui/icons.js" */
/** @import { Scope } from "./browser.js" */

/**
 * @typedef {object} Action
 * @property {string} verb
 * @property {string} past
 * @property {Icon} icon
 * @property {string} shortcut
 * @property {Address} address
 * @property {Child} consequence
 * @property {boolean} [isDestructive]
 * @property {boolean} [isSuggested]
 */

const SUGGESTIONS = 20;

/**
 * @param {string} vhost
 * @param {Queue} queue
 * @param {boolean} hasDeadLetters
 * @param {Scope} scope
 */
export function queueActions(vhost, queue, hasDeadLetters, scope) {
  /** @param {string} action */
  const address = (action) => atQueue(vhost, "queues", queue.name, action);
  const source = [" in ", h("strong", null, name(queue.name))];
  const waiting = queue.ready + queue.delayed;
  /** @type {Action[]} */
  const actions = [
    {
      verb: "Replay",
      past: "Replayed",
      icon: "replay",
      shortcut: "r",
      address: address("replay"),
      consequence: h("p", null, "Each goes back to the queue in which it last died, with fresh attempts."),
      isSuggested: true,
    },
    { verb: "Move", past: "Moved", icon: "move", shortcut: "m", address: address("move"), consequence: target(vhost) },
    {
      verb: "Delete",
      past: "Deleted",
      icon: "delete",
      shortcut: "d",
      address: address("delete"),
      consequence: h("p", null, "They are not dead-lettered, and cannot be brought back."),
      isDestructive: true,
    },
  ];
  const [replay, ...others] = actions.map((action) => actionButton(action, scope, source, waiting));
  return [hasDeadLetters && replay, others];
}

/**
 * @param {string} vhost
 * @param {Scope} scope
 */
export function cancelAction(vhost, scope) {
  /** @type {Action} */
  const action = {
    verb: "Unschedule",
    past: "Unscheduled",
    icon: "delete",
    shortcut: "d",
    address: at("vhosts", vhost, "scheduled", "cancel"),
    consequence: h("p", null, "They will never be delivered, and cannot be brought back."),
    isDestructive: true,
  };
  return actionButton(action, scope, " in the schedule");
}

/**
 * @param {Action} action
 * @param {Scope} scope
 * @param {Child} source
 * @param {number} [waiting]
 */
function actionButton(action, scope, source, waiting) {
  const { verb, isDestructive } = action;
  const { word, object, choice, explanation } = describe(scope, source, waiting);
  /** @param {Record<string, string>} answers */
  async function run(answers) {
    report(action.past, await post(action.address, { ...choice, ...answers }));
    scope.reload();
  }
  const body = [explanation, action.consequence];
  const open = () => ask({ title: `${verb} ${object}?`, body, verb, isDestructive, run });
  const look = { icon: action.icon, shortcut: action.shortcut, class: action.isSuggested && "primary" };
  return button(`${verb} ${word}`, open, { ...look, isOff: scope.isEmpty });
}

/**
 * @param {Scope} scope
 * @param {Child} source
 * @param {number} [waiting]
 */
function describe({ ids, selector }, source, waiting) {
  if (ids.length > 0) {
    const explanation = h("p", null, "This applies only to what you have chosen", source, ".");
    return { word: "chosen", object: counted(ids.length, "message"), choice: { ids }, explanation };
  }
  if (selector) {
    const words = h("p", null, "This applies to every message", source, " that matches, on any page:");
    const explanation = [words, h("pre", null, selector)];
    return { word: "matching", object: "all matching messages", choice: { selector }, explanation };
  }
  const tally = waiting === undefined ? "." : `: ${count(waiting)} at the last count.`;
  const explanation = h("p", null, "This applies to every message that waits", source, tally);
  return { word: "all", object: "all messages", choice: { all: true }, explanation };
}

/**
 * @param {string} past
 * @param {Acted} acted
 */
function report(past, { done, skipped, cause }) {
  const result = `${past} ${counted(done, "message")}.`;
  if (skipped > 0) notify("warn", `${result} Left ${count(skipped)} in place${cause ? `: ${cause}` : "."}`);
  else if (done === 0) notify("warn", `${result} None of them was waiting any more.`);
  else notify("good", result);
}

/** @param {string} vhost */
function target(vhost) {
  /** @param {{ target: HTMLInputElement }} event */
  async function oninput({ target: input }) {
    const query = { search: input.value, limit: SUGGESTIONS };
    /** @type {Queues | null} Suggestions are a convenience: a name can be typed without them. */
    const found = await get(at("vhosts", vhost, "queues"), undefined, query).catch(() => null);
    if (!found || !input.isConnected || input.value !== query.search) return;
    const options = found.items.map((queue) => h("option", null, queue.name));
    render(byId("queue-names"), options);
  }
  const props = { name: "to", list: "queue-names", required: true, autofocus: true, autocomplete: "off", oninput };
  return [field("To the queue", h("input", props), "It must exist already."), h("datalist", { id: "queue-names" })];
}
