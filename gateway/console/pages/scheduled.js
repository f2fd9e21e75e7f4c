// Messages that wait for their time.

import { at } from "../api.js";
import { cancelAction } from "../messages/actions.js";
import { Browser } from "../messages/browser.js";
import { emptyState, heading, name, queueLink, when } from "../ui/widgets.js";

/** @import { Context, Page } from "../live.js" */
/** @import { Message } from "../types.js" */
/** @import { Column } from "../ui/table.js" */

/** @type {Column<Message>[]} */
const COLUMNS = [
  {
    title: "To",
    class: "extra short",
    cell: ({ exchange, routing_key }) =>
      exchange ? [name(exchange), " → ", name(routing_key)] : queueLink(routing_key),
  },
  { title: "Due", class: "number", cell: (message) => when(message.not_before) },
];

/**
 * @param {Context} context
 * @returns {Page}
 */
export function scheduledPage({ vhost }) {
  const browser = new Browser(at("vhosts", vhost, "scheduled"));
  return {
    title: "Scheduled",
    load: (signal) => browser.load(signal),
    view: () => [
      heading("Scheduled", "Messages that are routed when they fall due"),
      browser.view({
        columns: COLUMNS,
        actions: (scope) => cancelAction(vhost, scope),
        empty: emptyState(
          "scheduled",
          "Nothing is scheduled",
          "A message sent with a delay or a delivery time waits here.",
        ),
      }),
    ],
  };
}
