// Sends a test message to one queue.

import { at, request } from "../api.js";
import { h } from "../dom.js";
import { ask, notify } from "../ui/dialog.js";
import { field, name } from "../ui/widgets.js";

/**
 * @param {string} vhost
 * @param {string} queue
 * @param {() => void} onSent
 */
export function askToSend(vhost, queue, onSent) {
  const code = { class: "code", spellcheck: "false" };
  const body = [
    h("p", null, "It goes to ", h("strong", null, name(queue)), ", whose consumers will take it like any other."),
    field("Body", h("textarea", { ...code, name: "body", rows: 5, autofocus: true })),
    field("Headers", h("textarea", { ...code, name: "headers", rows: 2, placeholder: "region: eu" }), "One to a line."),
    h(
      "div.fields",
      null,
      field("Content type", h("input", { name: "type", value: "text/plain", required: true, pattern: "[ -~]+" })),
      field("Priority", h("input", { name: "priority", type: "number", min: 0, max: 255 })),
      field("Delay in seconds", h("input", { name: "delay", type: "number", min: 0 })),
    ),
    h("label.check", null, h("input", { name: "persistent", type: "checkbox", checked: true }), "Persistent"),
  ];

  /** @param {Record<string, string>} answers */
  async function run({ body, headers, type, priority, delay, persistent }) {
    const delay_ms = Number(delay) * 1000 || null;
    const query = { queue, priority, delay_ms, persistent: Boolean(persistent), ...parseHeaders(headers) };
    await request("POST", at("vhosts", vhost, "send"), { query, body, type });
    notify("good", delay_ms ? "Scheduled the message." : "Sent the message.");
    onSent();
  }
  ask({ title: "Send a test message", body, verb: "Send", run });
}

/** @param {string} text */
function parseHeaders(text) {
  const lines = text.split("\n").filter((line) => line.trim());
  const pairs = lines.map((line) => {
    const [, name, value] = /^([^:]+):(.+)$/.exec(line.trim()) ?? [];
    if (!name) throw new Error(`The header "${line.trim()}" needs a name and a value, as in "region: eu".`);
    return [`header.${name.trim()}`, value.trim()];
  });
  return Object.fromEntries(pairs);
}
