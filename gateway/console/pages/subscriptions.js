// What clients have left with the broker: named subscriptions, and XA branches that await a decision.

import { at, atQueue, get, post, request } from "../api.js";
import { h } from "../dom.js";
import { counted } from "../format.js";
import { linkTo } from "../route.js";
import { ask, notify } from "../ui/dialog.js";
import { search, searchedTable, table } from "../ui/table.js";
import { button, card, emptyState, heading, name, nothing, number } from "../ui/widgets.js";

/** @import { Context, Page } from "../live.js" */
/** @import { Branch, Subscription } from "../types.js" */
/** @import { Column } from "../ui/table.js" */

const MAX_BRANCHES = 50;

/**
 * @param {Context} context
 * @returns {Page}
 */
export function subscriptionsPage({ vhost, me }) {
  /** @type {[Subscription[], Branch[]]} */
  let data;
  return {
    title: "Subscriptions",
    async load(signal) {
      data = await Promise.all([
        get(at("vhosts", vhost, "subscriptions"), signal),
        get(at("vhosts", vhost, "branches"), signal),
      ]);
    },
    view: () => [
      heading("Subscriptions", "What the broker keeps for clients while they are away"),
      subscriptions(vhost, data[0]),
      branches(vhost, data[1], me.may_administer),
    ],
  };
}

/**
 * @param {string} vhost
 * @param {Subscription[]} rows
 */
function subscriptions(vhost, rows) {
  const title = "Durable subscriptions";
  if (rows.length === 0) {
    const detail = "A durable subscription collects a topic's messages while its client is away.";
    return card(title, null, emptyState("subscriptions", "No subscriptions", detail));
  }
  /** @param {string | null} text */
  const optional = (text) => (text ? name(text) : nothing());
  /** @param {Subscription} row */
  const link = (row) => h("a", { href: linkTo("queue", { name: row.queue }), "data-primary": "" }, name(row.name));
  /** @param {Subscription} row */
  const remove = (row) =>
    button("Delete", () => askToDelete(vhost, row), { class: "small", "aria-label": `Delete ${row.name}` });
  /** @type {Column<Subscription>[]} */
  const columns = [
    { title: "Name", class: "main", cell: link },
    { title: "Client id", class: "extra short", cell: (row) => optional(row.client_id) },
    { title: "Topic", class: "extra short", cell: (row) => optional(row.topic) },
    { title: "Selector", class: "extra short", cell: (row) => h("span.code", null, optional(row.selector)) },
    { title: "Ready", class: "number", cell: (row) => number(row.ready) },
    { title: "Consumers", class: "number extra", cell: (row) => number(row.consumers) },
    { title: h("span.unseen", null, "Actions"), class: "number", cell: remove },
  ];
  const list = searchedTable({
    label: "Subscriptions",
    columns,
    rows,
    key: (row) => row.queue,
    words: (row) => [row.name, row.client_id, row.topic],
  });
  return card(title, search("Search subscriptions"), list);
}

/**
 * @param {string} vhost
 * @param {Subscription} subscription
 */
function askToDelete(vhost, subscription) {
  const loss = ` stops collecting, and loses the ${counted(subscription.ready, "message")} that it holds.`;
  ask({
    title: "Delete this subscription?",
    body: h("p", null, h("strong", null, name(subscription.name)), loss),
    verb: "Delete",
    isDestructive: true,
    async run() {
      await request("DELETE", atQueue(vhost, "subscriptions", subscription.queue));
      notify("good", "Deleted the subscription.");
    },
  });
}

/**
 * @param {string} vhost
 * @param {Branch[]} all
 * @param {boolean} mayDecide
 */
function branches(vhost, all, mayDecide) {
  const label = "Transactions in doubt";
  if (all.length === 0) {
    const detail = "An XA branch shows here from when it is prepared until its coordinator decides.";
    return card(label, null, emptyState("check", "Nothing is in doubt", detail));
  }
  /** @param {Branch} branch */
  const decisions = (branch) =>
    h(
      "div.actions",
      null,
      button("Commit", () => askToDecide(vhost, branch, "commit"), { class: "small", "data-primary": "" }),
      button("Roll back", () => askToDecide(vhost, branch, "rollback"), { class: "small" }),
    );
  /** @type {Column<Branch>[]} */
  const columns = [
    { title: "Transaction", class: "main", cell: (branch) => h("span.code", null, name(branch.global)) },
    { title: "Branch", class: "short", cell: (branch) => h("span.code", null, name(branch.branch)) },
    { title: "Sends", class: "number extra", cell: (branch) => number(branch.sends) },
    { title: "Settlements", class: "number extra", cell: (branch) => number(branch.settlements) },
    { title: h("span.unseen", null, "Actions"), class: "number", cell: (branch) => mayDecide && decisions(branch) },
  ];
  const rows = all.slice(0, MAX_BRANCHES);
  const rest = all.length > rows.length && h("small", null, `The first ${rows.length} of ${all.length}`);
  return card(label, rest, table({ label, columns, rows, key: (branch) => branch.xid }));
}

/**
 * @param {string} vhost
 * @param {Branch} branch
 * @param {"commit" | "rollback"} decision
 */
function askToDecide(vhost, { xid, global, branch }, decision) {
  const [verb, past] = decision === "commit" ? ["Commit", "Committed"] : ["Roll back", "Rolled back"];
  const warning =
    "If its coordinator has decided otherwise, the broker and the other resources will disagree for good.";
  ask({
    title: `${verb} this branch?`,
    body: [h("pre", null, `Transaction  ${global}\nBranch       ${branch}`), h("p", null, warning)],
    verb,
    isDestructive: true,
    async run() {
      await post(at("vhosts", vhost, "branches", xid, decision));
      notify("good", `${past} the branch.`);
    },
  });
}
