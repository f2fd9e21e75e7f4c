// The history of a queue or a virtual host. Pointing at a moment, or stepping to it with the arrow keys, puts its
// values in the legend.

import { h } from "../dom.js";
import { compact, count, rate, timeOfDay } from "../format.js";
import { redraw } from "../live.js";
import { segments } from "./widgets.js";

/** @import { Sample } from "../types.js" */

/** @typedef {{ label: string, colour: string, of: (sample: Sample) => number }} Series */

const [WIDTH, HEIGHT] = [1000, 100];
const MINUTE = 60_000;

/** @type {[number, string][]} */
const SPANS = [
  [5 * MINUTE, "5 min"],
  [30 * MINUTE, "30 min"],
  [120 * MINUTE, "2 h"],
];

/** @type {Series[]} */
const FLOW = [
  { label: "In", colour: "blue", of: (sample) => sample.rates.published },
  { label: "Out", colour: "teal", of: (sample) => sample.rates.delivered },
  { label: "Dead", colour: "red", of: (sample) => sample.rates.dead_lettered },
];

/** @type {Series[]} */
const DEPTH = [
  { label: "Ready", colour: "violet", of: (sample) => sample.ready },
  { label: "Unacknowledged", colour: "amber", of: (sample) => sample.unacknowledged },
];

let span = SPANS[0][0];
/** @type {number | null} The time that both charts point at. */
let cursor = null;

export function spanSwitch() {
  return segments("Time shown", SPANS, span, (choice) => {
    span = choice;
    redraw();
  });
}

/** @param {Sample[]} history */
export function charts(history) {
  const end = history.at(-1)?.time ?? Date.now();
  const samples = history.filter((sample) => sample.time >= end - span);
  // A young history is stretched, down to a minute, rather than drawn in a corner.
  const start = Math.min(samples[0]?.time ?? end, end - MINUTE);
  const period = { samples, start, end };
  return h("div.pair", null, chart("Messages a second", FLOW, rate, period), chart("Depth", DEPTH, count, period));
}

/**
 * @param {string} title
 * @param {Series[]} series
 * @param {(value: number) => string} format
 * @param {{ samples: Sample[], start: number, end: number }} period
 */
function chart(title, series, format, { samples, start, end }) {
  const top = 2 * roundUp(Math.max(...series.flatMap(({ of }) => samples.map(of)), 2) / 2);
  /** @param {Sample} sample */
  const x = (sample) => (((sample.time - start) / (end - start)) * WIDTH).toFixed(1);
  const pointed = samples.find((sample) => sample.time === cursor);
  const shown = pointed ?? samples.at(-1);

  const legend = series.map(({ label, colour, of }) =>
    h("li", { class: colour }, h("span.dot"), label, h("b", null, shown ? format(of(shown)) : "–")),
  );
  const curves = series.toReversed().map(({ colour, of }) => {
    if (samples.length < 2) return null;
    const points = samples.map((sample) => `${x(sample)},${(HEIGHT * (1 - of(sample) / top)).toFixed(1)}`).join(" ");
    const area = `${x(samples[0])},${HEIGHT} ${points} ${WIDTH},${HEIGHT}`;
    return h("g", { class: colour }, h("polygon", { points: area }), h("polyline", { points }));
  });
  const drawing = h(
    "svg",
    { viewBox: `0 0 ${WIDTH} ${HEIGHT}`, preserveAspectRatio: "none", "aria-hidden": true },
    h("path.grid", { d: [0, HEIGHT / 2, HEIGHT].map((y) => `M0 ${y}H${WIDTH}`).join("") }),
    curves,
    pointed && h("path.cursor", { d: `M${x(pointed)} 0V${HEIGHT}` }),
  );
  const label = `${title}, as a chart. The left and right arrows step through time.`;
  const plot = { tabindex: 0, role: "img", "aria-label": label, ...pointing(samples, start, end) };
  return h(
    "section.card.chart",
    { "aria-label": title },
    h("div.bar", null, h("h2", null, title), h("ul.legend", null, legend)),
    axis("values", [top, top / 2, 0].map(compact)),
    h("div.plot", plot, drawing, samples.length < 2 && h("p", null, "Collecting samples…")),
    axis("times", [timeOfDay(start), pointed ? h("b", null, timeOfDay(pointed.time)) : "", timeOfDay(end)]),
  );
}

/**
 * @param {string} kind
 * @param {import("../dom.js").Children} labels
 */
function axis(kind, labels) {
  const marks = labels.map((label) => h("span", null, label));
  return h("div.axis", { class: kind, "aria-hidden": true }, marks);
}

/**
 * To a number that reads well on an axis.
 * @param {number} value At least 1.
 */
function roundUp(value) {
  const magnitude = 10 ** Math.floor(Math.log10(value));
  const steps = [1, 1.5, 2, 3, 4, 5, 6, 8, 10].map((step) => Math.ceil(step * magnitude));
  return steps.find((step) => step >= value) ?? value;
}

/**
 * @param {Sample[]} samples
 * @param {number} start
 * @param {number} end
 */
function pointing(samples, start, end) {
  const times = samples.map((sample) => sample.time);
  /** @param {number | null} time */
  const point = (time) => {
    if (time === cursor) return;
    cursor = time;
    // Not at once: a chart also loses the focus by being removed, in the middle of a redraw.
    queueMicrotask(redraw);
  };
  return {
    onpointerleave: () => point(null),
    onblur: () => point(null),
    /** @param {PointerEvent & { currentTarget: Element }} event */
    onpointermove(event) {
      const { left, width } = event.currentTarget.getBoundingClientRect();
      const time = start + ((event.clientX - left) / width) * (end - start);
      point(times.toSorted((a, b) => Math.abs(a - time) - Math.abs(b - time))[0] ?? null);
    },
    /** @param {KeyboardEvent} event */
    onkeydown({ key }) {
      if (key === "ArrowLeft") point(times.findLast((time) => time < (cursor ?? end)) ?? cursor);
      if (key === "ArrowRight") point(times.find((time) => time > (cursor ?? end)) ?? cursor);
    },
  };
}
