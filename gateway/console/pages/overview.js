// A virtual host at a glance, and the queues that need attention.

import { at, atQueue, get } from "../api.js";
import { h } from "../dom.js";
import { count, counted, duration, rate, size } from "../format.js";
import { troubleOf } from "../health.js";
import { linkTo } from "../route.js";
import { charts, spanSwitch } from "../ui/chart.js";
import { table } from "../ui/table.js";
import {
  badge,
  callout,
  card,
  emptyState,
  facts,
  heading,
  name,
  nothing,
  number,
  queueLink,
  tiles,
} from "../ui/widgets.js";
import { absences } from "./cluster.js";

/** @import { Trouble } from "../health.js" */
/** @import { Context, Page } from "../live.js" */
/** @import { Broker, Cluster, Host, Message, Queue, Queues, Sample } from "../types.js" */
/** @import { Column } from "../ui/table.js" */

/** @typedef {{ queue: Queue, trouble: Trouble }} Case */

const ALARMS = {
  memory: {
    title: "Producers are blocked",
    advice: "Messages fill the memory. Consume or delete some, or raise the limit.",
  },
  disk: {
    title: "The disk is nearly full",
    advice: "Persistent messages are refused. Consume or delete some, or free space on the disk.",
  },
  store: {
    title: "The store is unavailable",
    advice: "Confirms wait until it is back. The broker's log has the cause.",
  },
};

/** How many of the deepest queues, and of those with the oldest messages, are examined. */
const EXAMINED = 50;
const SHOWN = 8;
const PEEKS_IN_A_LOAD = 12;
const PEEK_LASTS_MS = 60_000;

/** @type {Column<Case>[]} */
const COLUMNS = [
  { title: "Queue", class: "main", cell: ({ queue }) => queueLink(queue.name, { "data-primary": "" }) },
  { title: "Trouble", cell: ({ trouble }) => badge(trouble.tone, trouble.label) },
  { title: "Why", class: "extra prose", cell: ({ trouble }) => trouble.detail },
  { title: "Ready", class: "number", cell: ({ queue }) => number(queue.ready) },
  {
    title: "Oldest",
    class: "number extra",
    cell: ({ queue }) => (queue.oldest_age_ms == null ? nothing() : duration(queue.oldest_age_ms)),
  },
];

/**
 * @param {Context} context
 * @returns {Page}
 */
export function overviewPage({ vhost, me }) {
  /** @type {{ broker: Broker, host: Host, history: Sample[], cases: Case[], cluster: Cluster | null }} */
  let data;
  /** @type {Map<string, { time: number, isDead: boolean }>} */
  const peeks = new Map();

  /**
   * Nothing marks a queue as one for dead letters, so this looks at the first message of those that nobody reads.
   * @param {Queue[]} queues
   * @param {AbortSignal} signal
   */
  function peek(queues, signal) {
    /** @param {Queue} queue */
    const peeked = (queue) => peeks.get(queue.name)?.time ?? 0;
    const due = queues.filter(
      (queue) => queue.ready > 0 && !queue.consumers && peeked(queue) < Date.now() - PEEK_LASTS_MS,
    );
    const looks = due.slice(0, PEEKS_IN_A_LOAD).map(async ({ name }) => {
      const address = atQueue(vhost, "queues", name, "messages");
      /** @type {Message[]} Whoever may not read it still sees that it has no consumers. */
      const [first] = await get(address, signal, { limit: 1, max_body: 1 }).catch(() => []);
      if (!signal.aborted) peeks.set(name, { time: Date.now(), isDead: first?.deaths.length > 0 });
    });
    return Promise.all(looks);
  }

  /** @param {AbortSignal} signal */
  async function findCases(signal) {
    /** @type {Queues[]} */
    const lists = await Promise.all(
      ["ready", "oldest_age_ms"].map((sort) =>
        get(at("vhosts", vhost, "queues"), signal, { sort, descending: true, limit: EXAMINED }),
      ),
    );
    const queues = [...new Map(lists.flatMap(({ items }) => items).map((queue) => [queue.name, queue])).values()];
    await peek(queues, signal);
    const cases = queues.flatMap((queue) => {
      const trouble = troubleOf(queue, peeks.get(queue.name)?.isDead);
      return trouble ? [{ queue, trouble }] : [];
    });
    return cases.sort((a, b) => Number(b.trouble.tone === "bad") - Number(a.trouble.tone === "bad"));
  }

  return {
    title: "Overview",
    async load(signal) {
      const [broker, host, history, cases, cluster] = await Promise.all([
        get(at("overview"), signal),
        get(at("vhosts", vhost), signal),
        get(at("vhosts", vhost, "history"), signal),
        findCases(signal),
        // The queues are worth showing even if the members cannot be.
        me.may_monitor ? get(at("cluster"), signal).catch(() => null) : null,
      ]);
      data = { broker, host, history, cases, cluster };
    },
    view() {
      const { broker, host, history, cases, cluster } = data;
      return [
        heading("Overview", `Crossdock ${broker.version}, up for ${duration(broker.uptime_ms)}`, spanSwitch()),
        ...broker.alarms.map(({ resource }) => callout("bad", ALARMS[resource].title, ALARMS[resource].advice)),
        cluster && absences(cluster, h("a.button", { href: linkTo("cluster") }, "See the members")),
        figures(broker, host),
        charts(history),
        attention(cases, host),
        h("div.pair", null, protocols(broker), listeners(broker)),
      ];
    },
  };
}

/**
 * @param {Broker} broker
 * @param {Host} host
 */
function figures({ memory, memory_limit }, { rates, ...host }) {
  return tiles([
    ["Ready", count(host.ready), `in ${counted(host.queues, "queue")}`],
    ["Unacknowledged", count(host.unacknowledged), `with ${counted(host.consumers, "consumer")}`],
    ["In", rate(rates.published), "a second"],
    ["Out", rate(rates.delivered), "a second"],
    ["Memory", size(memory), `of ${size(memory_limit)}`],
  ]);
}

/**
 * @param {Case[]} cases
 * @param {Host} host
 */
function attention(cases, host) {
  const label = "Needs attention";
  const href = linkTo("queues", { sort: "ready", descending: true });
  const more = h("a", { href }, cases.length > SHOWN ? "More, by depth" : "All queues");
  if (cases.length > 0) {
    return card(
      label,
      more,
      table({ label, columns: COLUMNS, rows: cases.slice(0, SHOWN), key: (row) => row.queue.name }),
    );
  }
  const calm =
    host.queues > 0
      ? emptyState("check", "Nothing is stuck", "A queue shows here when its messages wait and nothing takes them.")
      : emptyState("queues", "No queues yet", "A queue appears when a client declares it, or sends to it.");
  return card(label, more, calm);
}

/** @param {Broker} broker */
function protocols({ connections }) {
  const counts = Object.entries(connections).filter(([, open]) => open > 0);
  const max = counts.reduce((sum, [, open]) => sum + open, 0);
  const rows = counts.map(([protocol, value]) =>
    h(
      "li",
      { key: protocol },
      h("a", { href: linkTo("connections", { protocol }) }, protocol),
      h("meter", { max, value, "aria-hidden": true }),
      h("b", null, count(value)),
    ),
  );
  const none = emptyState("connections", "Nobody is connected", "Clients show here by protocol.");
  return card("Connections", null, rows.length > 0 ? h("ul.shares.inset", null, rows) : none);
}

/** @param {Broker} broker */
function listeners({ listeners }) {
  const list = facts(listeners.map(({ protocol, address }) => [protocol, h("span.code", null, name(address))]));
  return card("Listeners", null, h("div.inset", null, list));
}
