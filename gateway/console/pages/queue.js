// One queue: how it is doing, its messages, its consumers and its settings.

import { at, atQueue, Failure, get, post, request } from "../api.js";
import { h } from "../dom.js";
import { count, counted, duration, rate, size, text } from "../format.js";
import { troubleOf } from "../health.js";
import { queueActions } from "../messages/actions.js";
import { Browser } from "../messages/browser.js";
import { reasonBadge } from "../messages/reader.js";
import { askToSend } from "../messages/send.js";
import { linkTo, param } from "../route.js";
import { charts, spanSwitch } from "../ui/chart.js";
import { attempt } from "../ui/dialog.js";
import { table } from "../ui/table.js";
import {
  badge,
  button,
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
  when,
} from "../ui/widgets.js";

/** @import { Child } from "../dom.js" */
/** @import { Context, Page } from "../live.js" */
/** @import { Consumer, Message, Queue, Sample } from "../types.js" */
/** @import { Column } from "../ui/table.js" */

const MAX_CONSUMERS = 50;

/** @type {Column<Message>[]} */
const DEAD_COLUMNS = [
  { title: "Died in", class: "extra short", cell: ({ deaths: [last] }) => (last ? queueLink(last.queue) : nothing()) },
  { title: "Reason", cell: ({ deaths: [last] }) => (last ? reasonBadge(last) : nothing()) },
  { title: "When", class: "number extra", cell: ({ deaths: [last] }) => when(last?.time) },
];

/** @type {Column<Message>[]} */
const LIVE_COLUMNS = [
  { title: "Routing key", class: "extra short", cell: (message) => name(message.routing_key) },
  { title: "Attempts", class: "number extra", cell: (message) => number(message.attempts) },
  { title: "Sent", class: "number", cell: (message) => when(message.timestamp) },
];

/** @type {Column<Consumer>[]} */
const CONSUMER_COLUMNS = [
  { title: "Tag", class: "main clipped", cell: (consumer) => name(consumer.tag) },
  {
    title: "Connection",
    class: "short",
    cell: ({ connection }) => h("a", { href: linkTo("connections", { search: connection }) }, name(connection)),
  },
  { title: "Protocol", class: "extra", cell: (consumer) => badge("plain", consumer.protocol) },
  { title: "User", class: "extra short", cell: (consumer) => name(consumer.user) },
  {
    title: "Prefetch",
    class: "number",
    cell: (consumer) => (consumer.prefetch ? count(consumer.prefetch) : "No limit"),
  },
];

/**
 * @param {Context} context
 * @returns {Page}
 */
export function queuePage({ vhost, me }) {
  const queueName = param("name");
  const destination = `/queue/${queueName}`;
  /** @param {string[]} rest */
  const address = (...rest) => atQueue(vhost, "queues", queueName, ...rest);
  const browser = new Browser(address("messages"));
  /** @type {{ queue: Queue & { consumer_details: Consumer[] }, history: Sample[], isTraced: boolean }} */
  let data;

  /** @param {AbortSignal} signal */
  async function load(signal) {
    if (!queueName) throw new Failure(404, "This address names no queue.");
    const [queue, history, traces] = await Promise.all([
      get(address(), signal),
      get(address("history"), signal),
      me.may_administer ? get(at("vhosts", vhost, "traces"), signal) : [],
    ]);
    await browser.load(signal, JSON.stringify([queue.ready, queue.delayed, queue.totals]));
    const isTraced = traces.some((/** @type {{destination: string}} */ trace) => trace.destination === destination);
    data = { queue, history, isTraced };
  }

  function controls() {
    const { queue, isTraced } = data;
    const pause = () => attempt(post(address("pause")), "Paused the queue.");
    const resume = () => attempt(post(address("resume")), "Resumed the queue.");
    const trace = () =>
      attempt(
        request(isTraced ? "DELETE" : "PUT", at("vhosts", vhost, "traces", destination)),
        isTraced ? "Stopped the trace." : "This queue's messages now show in the broker's log.",
      );
    const send = () => askToSend(vhost, queueName, () => browser.reload());
    return [
      spanSwitch(),
      me.may_administer && button("Trace", trace, { icon: "trace", "aria-pressed": isTraced }),
      queue.paused ? button("Resume", resume, { icon: "play" }) : button("Pause", pause, { icon: "pause" }),
      button("Send a message", send, { icon: "send", shortcut: "s" }),
    ];
  }

  function view() {
    const { queue, history } = data;
    const hasDeadLetters = browser.messages.some((message) => message.deaths.length > 0);
    const trouble = troubleOf(queue, hasDeadLetters);
    const held =
      queue.unacknowledged > 0 ? "Those that consumers hold are not listed." : "New ones show here as they arrive.";
    return [
      heading(name(queue.name), traits(queue), controls()),
      trouble && callout(trouble.tone, trouble.label, trouble.detail, deadLetterLink(queue)),
      figures(queue),
      charts(history),
      browser.view({
        columns: hasDeadLetters ? DEAD_COLUMNS : LIVE_COLUMNS,
        actions: (scope) => queueActions(vhost, queue, hasDeadLetters, scope),
        empty: emptyState("queues", "No messages are waiting", held),
      }),
      consumers(queue.consumer_details),
      h("div.pair", null, settings(queue), totals(queue)),
    ];
  }

  return { title: queueName, load, view };
}

/** @param {Queue} queue */
function traits({ durable, exclusive, auto_delete }) {
  return [durable ? "Durable queue" : "Transient queue", exclusive && "exclusive", auto_delete && "auto-delete"]
    .filter(Boolean)
    .join(", ");
}

/**
 * Where its dead letters go, if its arguments name a queue, narrowed to those that died here.
 * @param {Queue} queue
 * @param {string} [label]
 */
function deadLetterLink({ name, arguments: given, totals }, label = "Read its dead letters") {
  const byDefaultExchange = given["x-dead-letter-exchange"] === "" ? given["x-dead-letter-routing-key"] : null;
  const target = given["x-dead-letter-queue"] ?? byDefaultExchange;
  if (typeof target !== "string" || totals.dead_lettered === 0) return null;
  const selector = `"x-last-death-queue" = '${name.replaceAll("'", "''")}'`;
  return h("a", { href: linkTo("queue", { name: target, selector }) }, label);
}

/** @param {Queue} queue */
function figures(queue) {
  const delayed = queue.delayed > 0 ? `, and ${count(queue.delayed)} delayed` : "";
  const { published, delivered } = queue.rates;
  return tiles([
    ["Ready", count(queue.ready), size(queue.ready_bytes) + delayed],
    ["Unacknowledged", count(queue.unacknowledged), `with ${counted(queue.consumers, "consumer")}`],
    ["Oldest", queue.oldest_age_ms == null ? "–" : duration(queue.oldest_age_ms), "of those that wait"],
    ["In / out", `${rate(published)} / ${rate(delivered)}`, "a second"],
    [
      "Dead-lettered",
      count(queue.totals.dead_lettered),
      deadLetterLink(queue, "Read them") ?? "since the broker started",
    ],
  ]);
}

/** @param {Consumer[]} all */
function consumers(all) {
  const rows = all.slice(0, MAX_CONSUMERS);
  const list =
    rows.length > 0
      ? table({ label: "Consumers", columns: CONSUMER_COLUMNS, rows, key: (row) => `${row.connection} ${row.tag}` })
      : h("p.inset.faint", null, "Nobody is consuming from this queue.");
  const rest = all.length > rows.length && h("small", null, `The first ${rows.length} of ${count(all.length)}`);
  return card("Consumers", rest, list);
}

/** @param {Queue} queue */
function settings(queue) {
  /** @type {[string, Child][]} */
  const pairs = Object.entries(queue.arguments).map(([key, value]) => [key, name(value === "" ? '""' : text(value))]);
  if (queue.policy) pairs.unshift(["Policy", name(queue.policy)]);
  const none = h("p.faint", null, "It has no arguments and no policy.");
  return card("Settings", null, h("div.inset", null, pairs.length > 0 ? facts(pairs) : none));
}

/** @param {Queue} queue */
function totals({ totals }) {
  const list = facts([
    ["Published", number(totals.published)],
    ["Delivered", number(totals.delivered)],
    ["Acknowledged", number(totals.acknowledged)],
    ["Redelivered", number(totals.redelivered)],
    ["Expired", number(totals.expired)],
    ["Duplicates left out", number(totals.duplicates)],
  ]);
  return card("Since the broker started", null, h("div.inset", null, list));
}
