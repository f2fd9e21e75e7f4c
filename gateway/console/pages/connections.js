// Who is connected, in every virtual host that the operator may see.

import { at, get, request } from "../api.js";
import { h } from "../dom.js";
import { count, counted, duration } from "../format.js";
import { param } from "../route.js";
import { ask, notify } from "../ui/dialog.js";
import { change, search, searchedTable } from "../ui/table.js";
import { badge, button, emptyState, heading, name, number, segments } from "../ui/widgets.js";

/** @import { Child } from "../dom.js" */
/** @import { Context, Page } from "../live.js" */
/** @import { Connection, Identity } from "../types.js" */
/** @import { Column } from "../ui/table.js" */

/**
 * @param {Context} context
 * @returns {Page}
 */
export function connectionsPage({ me }) {
  /** @type {Connection[]} */
  let all;

  function list() {
    if (all.length === 0) {
      return emptyState("connections", "Nobody is connected", "Clients show here once they have logged in.");
    }
    const protocol = param("protocol");
    const rows = searchedTable({
      label: "Connections",
      columns: columns(me),
      rows: all.filter((row) => !protocol || row.protocol === protocol),
      key: (row) => row.id,
      words: (row) => [row.name, row.peer, row.user, row.vhost, row.client_id, row.client_name],
    });
    return [h("div.bar", null, protocolSwitch(all, protocol)), rows];
  }

  return {
    title: "Connections",
    async load(signal) {
      all = await get(at("connections"), signal);
    },
    view: () => [
      heading(
        "Connections",
        `${counted(all.length, "connection")}, ${me.may_monitor ? "in all virtual hosts" : "of your own"}`,
        search("Search connections"),
      ),
      h("div.card", null, list()),
    ],
  };
}

/**
 * @param {Connection[]} all
 * @param {string} chosen
 */
function protocolSwitch(all, chosen) {
  const protocols = [...new Set(["", chosen, ...all.map((row) => row.protocol)])].sort();
  /** @type {[string, Child][]} */
  const choices = protocols.map((protocol) => {
    const open = all.filter((row) => !protocol || row.protocol === protocol).length;
    return [protocol, [protocol || "All", " ", h("span.faint", null, count(open))]];
  });
  return segments("Protocol", choices, chosen, (protocol) => change({ protocol, offset: 0 }));
}

/**
 * @param {Identity} me
 * @returns {Column<Connection>[]}
 */
function columns(me) {
  /** @param {Connection} row */
  const close = (row) =>
    (me.may_administer || row.user === me.name) &&
    button("Close", () => askToClose(row), {
      class: "small",
      "data-primary": "",
      "aria-label": `Close ${labelOf(row)}`,
    });
  return [
    { title: "Client", class: "main", cell: client },
    { title: "Protocol", cell: (row) => [badge("plain", row.protocol), row.encrypted && badge("good", "TLS")] },
    { title: "User", class: "extra short", cell: (row) => name(row.user) },
    { title: "Virtual host", class: "extra short", cell: (row) => name(row.vhost) },
    { title: "Consumers", class: "number extra", cell: (row) => number(row.consumers) },
    { title: "Sent", class: "number extra", cell: (row) => number(row.sent) },
    { title: "Received", class: "number extra", cell: (row) => number(row.delivered) },
    { title: "Age", class: "number extra", cell: (row) => duration(Date.now() - row.connected_at) },
    { title: h("span.unseen", null, "Actions"), class: "number", cell: close },
  ];
}

/** @param {Connection} connection */
function labelOf(connection) {
  return connection.client_name || connection.client_id || connection.peer || connection.name;
}

/** @param {Connection} connection */
function client(connection) {
  const label = labelOf(connection);
  return [
    h("b", null, name(label), connection.blocked && [" ", badge("bad", "Blocked")]),
    connection.peer && label !== connection.peer && h("small", null, connection.peer),
  ];
}

/** @param {Connection} connection */
function askToClose(connection) {
  const effect = " is cut off, and may connect again. Messages that it holds go back to their queues.";
  ask({
    title: "Close this connection?",
    body: h("p", null, h("strong", null, name(labelOf(connection))), effect),
    verb: "Close it",
    isDestructive: true,
    async run() {
      await request("DELETE", at("connections", String(connection.id)));
      notify("good", "Closed the connection.");
    },
  });
}
