// Tells from a queue's counts whether it needs an operator.

import { counted, duration, rate } from "./format.js";

/** @import { Queue } from "./types.js" */

/** @typedef {{ label: string, tone: "bad" | "warn", detail: string }} Trouble */

const STALLED_AFTER_MS = 30_000;
const BEHIND_AFTER_MS = 60_000;

/**
 * @param {Queue} queue
 * @param {boolean} [holdsDeadLetters] Whether its first message has died, if that is known.
 * @returns {Trouble | null}
 */
export function troubleOf(queue, holdsDeadLetters = false) {
  const { ready, rates, consumers } = queue;
  const age = queue.oldest_age_ms ?? 0;
  if (queue.paused) {
    return { label: "Paused", tone: "warn", detail: "It takes messages, and delivers none until it is resumed." };
  }
  if (ready > 0 && consumers === 0) {
    return holdsDeadLetters
      ? { label: "Dead letters", tone: "bad", detail: "It holds messages that failed in other queues." }
      : { label: "No consumers", tone: "warn", detail: "Messages are waiting, and nobody is there to take them." };
  }
  if (ready > 0 && age >= STALLED_AFTER_MS && rates.delivered === 0 && rates.acknowledged === 0) {
    const held = queue.unacknowledged > 0 ? `, and hold ${counted(queue.unacknowledged, "message")}` : "";
    return { label: "Stalled", tone: "bad", detail: `Its consumers are taking nothing${held}.` };
  }
  if (rates.dead_lettered > 0) {
    return { label: "Failing", tone: "bad", detail: `Messages are dying at ${rate(rates.dead_lettered)} a second.` };
  }
  if (ready > 0 && age >= BEHIND_AFTER_MS) {
    return { label: "Behind", tone: "warn", detail: `Its oldest message has waited ${duration(age)}.` };
  }
  return null;
}
