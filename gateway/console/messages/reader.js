// One open message: its body, deaths, headers and properties.

import { reasonOf } from "../api.js";
import { h } from "../dom.js";
import { count, moment, size, text } from "../format.js";
import { redraw } from "../live.js";
import { badge, facts, name, problem, queueLink, segments, when } from "../ui/widgets.js";
import { formsOf } from "./body.js";

/** @import { Child } from "../dom.js" */
/** @import { Death, Message } from "../types.js" */
/** @import { Form } from "./body.js" */

export const MAX_BODY = 256 * 1024;

const REASONS = new Map([
  ["rejected", "Rejected"],
  ["expired", "Expired"],
  ["maxlen", "Queue full"],
  ["delivery_limit", "Out of attempts"],
]);

/** These repeat what the list of deaths says. */
const DEATH_HEADER = /^x-(death|(first|last)-death-(queue|reason|exchange))$/;

/** @param {Death} death */
export function reasonBadge({ reason }) {
  return badge("bad", REASONS.get(reason) ?? reason);
}

/**
 * @param {Message} message As it was listed, perhaps with only the start of its body.
 * @param {() => Promise<Message | undefined>} fetchWhole
 * @returns {() => Child}
 */
export function reader(message, fetchWhole) {
  let forms = formsOf(message);
  /** @type {Form | undefined} */
  let chosen;
  let failure = "";
  let remark = message.truncated ? "Loading the rest…" : "";

  async function complete() {
    try {
      const whole = await fetchWhole();
      if (whole) forms = formsOf(whole);
      else failure = "The message has left the queue, so only the start of its body is shown.";
      remark = whole?.truncated ? `Only the first ${size(MAX_BODY)} are shown.` : "";
    } catch (error) {
      [failure, remark] = [reasonOf(error), ""];
    }
    redraw();
  }
  if (message.truncated) complete();

  /** @param {Form} form */
  function choose(form) {
    chosen = form;
    redraw();
  }

  return () => {
    const offered = [...forms.keys()];
    const form = chosen && forms.has(chosen) ? chosen : offered[0];
    const choices = offered.map((form) => /** @type {[Form, Child]} */ ([form, form]));
    const body = h(
      "div.stack",
      null,
      h("div.bar", null, h("h3", null, "Body"), segments("Show the body as", choices, form, choose)),
      h(
        "pre",
        { class: form === "Hex" && "hex", tabindex: 0, role: "group", "aria-label": "Body" },
        forms.get(form)?.(),
      ),
      remark && h("small", null, remark),
      problem(failure),
    );
    return h("div.reader", null, body, h("div.stack", null, deaths(message), headers(message), properties(message)));
  };
}

/**
 * @param {string} title
 * @param {Child} content
 */
function part(title, content) {
  return h("div", null, h("h3", null, title), content);
}

/** @param {Message} message */
function deaths({ deaths }) {
  const items = deaths.map((death) => {
    const times = death.count > 1 ? `, ${count(death.count)} times` : "";
    return h("li", null, reasonBadge(death), " in ", queueLink(death.queue), times, ", ", when(death.time));
  });
  return deaths.length > 0 && part("Deaths", h("ul.deaths", null, items));
}

/** @param {Message} message */
function headers({ headers, deaths }) {
  const shown = Object.entries(headers).filter(([key]) => deaths.length === 0 || !DEATH_HEADER.test(key));
  return shown.length > 0 && part("Headers", facts(shown.map(([key, value]) => [key, name(text(value))])));
}

/** @param {Message} message */
function properties(message) {
  /** @param {unknown} value */
  const given = (value) => value != null && name(text(value));
  /** @param {number | null} time */
  const dated = (time) => time != null && moment(time);
  const list = facts([
    ["Exchange", message.exchange ? name(message.exchange) : "(default)"],
    ["Routing key", given(message.routing_key || null)],
    ["Content type", given(message.content_type)],
    ["Content encoding", given(message.content_encoding)],
    ["Type", given(message.type)],
    ["User", given(message.user_id)],
    ["Application", given(message.app_id)],
    ["Message id", given(message.message_id)],
    ["Correlation id", given(message.correlation_id)],
    ["Reply to", given(message.reply_to)],
    ["Priority", given(message.priority)],
    ["Persistent", message.persistent ? "Yes" : "No"],
    ["Failed attempts", given(message.attempts || null)],
    ["Redelivered", message.redelivered && "Yes"],
    ["Timestamp", dated(message.timestamp)],
    ["Due", dated(message.not_before)],
    ["Expires", dated(message.expires_at)],
    ["Broker's id", message.id],
  ]);
  return part("Properties", list);
}
