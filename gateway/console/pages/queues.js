// Every queue of a virtual host. The broker searches, sorts and pages, so their number hardly matters here.

import { at, get } from "../api.js";
import { h } from "../dom.js";
import { counted, duration, rate } from "../format.js";
import { troubleOf } from "../health.js";
import { offsetParam, param, setParams } from "../route.js";
import { lastOffset, noMatch, order, PAGE_SIZE, pager, search, table } from "../ui/table.js";
import { badge, emptyState, heading, nothing, number, queueLink } from "../ui/widgets.js";

/** @import { Context, Page } from "../live.js" */
/** @import { Queue, Queues } from "../types.js" */
/** @import { Column } from "../ui/table.js" */

/** @type {Column<Queue>[]} */
const COLUMNS = [
  { title: "Name", sort: "name", class: "main", cell: (queue) => queueLink(queue.name, { "data-primary": "" }) },
  { title: "State", cell: state },
  { title: "Ready", sort: "ready", class: "number", cell: (queue) => number(queue.ready) },
  { title: "Unacked", sort: "unacknowledged", class: "number extra", cell: (queue) => number(queue.unacknowledged) },
  { title: "Consumers", sort: "consumers", class: "number extra", cell: (queue) => number(queue.consumers) },
  {
    title: "Oldest",
    sort: "oldest_age_ms",
    class: "number extra",
    cell: (queue) => (queue.oldest_age_ms == null ? nothing() : duration(queue.oldest_age_ms)),
  },
  {
    title: "In/s",
    sort: "published_rate",
    class: "number extra",
    cell: (queue) => number(queue.rates.published, rate),
  },
  {
    title: "Out/s",
    sort: "delivered_rate",
    class: "number extra",
    cell: (queue) => number(queue.rates.delivered, rate),
  },
];

/** @param {Queue} queue */
function state(queue) {
  const trouble = troubleOf(queue);
  if (trouble) return badge(trouble.tone, trouble.label);
  return queue.rates.published + queue.rates.delivered > 0 ? badge("good", "Flowing") : badge("plain", "Idle");
}

/**
 * @param {Context} context
 * @returns {Page}
 */
export function queuesPage({ vhost }) {
  /** @type {Queues & { offset: number, search: string }} */
  let found;

  /** @param {AbortSignal} signal */
  async function load(signal) {
    const query = { search: param("search"), offset: offsetParam(), limit: PAGE_SIZE, ...order() };
    /** @type {Queues} */
    const queues = await get(at("vhosts", vhost, "queues"), signal, query);
    if (query.offset > 0 && query.offset >= queues.total) {
      setParams({ offset: lastOffset(queues.total) });
      await load(signal);
    } else {
      found = { ...query, ...queues };
    }
  }

  function list() {
    const { total, items, offset } = found;
    if (total === 0 && found.search) return noMatch("queues");
    if (total === 0)
      return emptyState("queues", "No queues yet", "A queue appears when a client declares it, or sends to it.");
    return [
      table({ label: "Queues", columns: COLUMNS, rows: items, key: (queue) => queue.name }),
      pager({ offset, shown: items.length, total }),
    ];
  }

  const view = () => [
    heading("Queues", `${counted(found.total, "queue")}${found.search ? " found" : ""}`, search("Search queues")),
    h("div.card", null, list()),
  ];
  return { title: "Queues", load, view };
}
