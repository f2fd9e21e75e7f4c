// The members and the engines of the cluster, as their leaders see them.

import { at, get } from "../api.js";
import { h } from "../dom.js";
import { count } from "../format.js";
import { table } from "../ui/table.js";
import { badge, callout, card, emptyState, heading, name, nothing, number, tiles } from "../ui/widgets.js";

/** @import { Child } from "../dom.js" */
/** @import { Page } from "../live.js" */
/** @import { Cluster, Engine, Member } from "../types.js" */
/** @import { Column } from "../ui/table.js" */

const ROLES = { leader: "Leader", follower: "Follower", joining: "Joining" };

/** @type {Column<Member>[]} */
const COLUMNS = [
  {
    title: "Member",
    class: "main",
    cell: (row) => [h("b", null, name(row.name)), h("small", null, name(row.address))],
  },
  { title: "Role", cell: ({ role }) => badge(role === "leader" ? "good" : "plain", ROLES[role] ?? role) },
  { title: "Reachable", cell: reachability },
  { title: "Lag", class: "number", cell: ({ lag }) => (lag == null ? nothing() : number(lag)) },
];

/** @type {Column<Member>[]} */
const COLUMNS_BY_ENGINE = [
  { title: "Leads", cell: ({ leads }) => (leads?.length ? leads.join(", ") : nothing()) },
  {
    title: "Lag by engine",
    class: "number",
    cell: ({ lags = [] }) => lags.map((lag, index) => [index > 0 && " / ", lag == null ? nothing() : number(lag)]),
  },
];

/** @type {Column<Engine>[]} */
const ENGINE_COLUMNS = [
  { title: "Engine", class: "main", cell: (row) => h("b", null, String(row.number)) },
  { title: "Leader", cell: ({ leader }) => (leader == null ? badge("bad", "None") : name(leader)) },
  { title: "Term", class: "number", cell: ({ term }) => number(term) },
];

/** @returns {Page} */
export function clusterPage() {
  /** @type {Cluster} */
  let cluster;
  return {
    title: "Cluster",
    async load(signal) {
      cluster = await get(at("cluster"), signal);
    },
    view: () => [
      heading("Cluster", "Brokers that act as one, with a copy of the messages on each"),
      cluster.node == null ? alone() : [absences(cluster), figures(cluster), members(cluster), engines(cluster)],
    ],
  };
}

/**
 * A warning, if the leader cannot reach some member.
 * @param {Cluster} cluster
 * @param {Child} [action]
 */
export function absences({ members }, action) {
  const absent = members.filter(({ reachable }) => reachable === false);
  if (absent.length === 0) return null;
  const title = absent.length === 1 ? "A member is unreachable" : `${count(absent.length)} members are unreachable`;
  const names = absent.map((member, index) => [index > 0 && ", ", name(member.name)]);
  return callout("warn", title, ["The leader gets no answer from ", names, ". Confirms need a majority."], action);
}

function alone() {
  const advice = "To form one, give each broker a [cluster] table in its configuration file.";
  return h("div.card", null, emptyState("cluster", "This broker is in no cluster", advice));
}

/** @param {Cluster} cluster */
function figures({ leader, term, members }) {
  const reachable = members.filter((member) => member.reachable).length;
  const lags = members.flatMap(({ lag }) => lag ?? []);
  return tiles([
    ["Leader", leader == null ? "None" : name(leader), `in term ${count(term)}`],
    ["Reachable", count(reachable), `of ${count(members.length)}`],
    ["Greatest lag", lags.length > 0 ? count(Math.max(...lags)) : nothing(), "log entries that a member lacks"],
  ]);
}

/** @param {Cluster} cluster */
function members({ members, engines }) {
  const columns = engines ? [...COLUMNS, ...COLUMNS_BY_ENGINE] : COLUMNS;
  return card("Members", null, table({ label: "Members", columns, rows: members, key: (row) => row.name }));
}

/** @param {Cluster} cluster */
function engines({ engines: rows }) {
  if (!rows) return null;
  const key = (/** @type {Engine} */ row) => String(row.number);
  return card("Engines", null, table({ label: "Engines", columns: ENGINE_COLUMNS, rows, key }));
}

/** @param {Member} member */
function reachability({ reachable }) {
  if (reachable == null) return badge("plain", "Unknown");
  return reachable ? badge("good", "Yes") : badge("bad", "No");
}
