// Numbers, sizes and times as text.

const whole = new Intl.NumberFormat("en", { maximumFractionDigits: 0 });
const tenths = new Intl.NumberFormat("en", { maximumFractionDigits: 1 });
const short = new Intl.NumberFormat("en", { notation: "compact", maximumFractionDigits: 2 });
const clock = new Intl.DateTimeFormat("en", { timeStyle: "medium", hourCycle: "h23" });
const calendar = new Intl.DateTimeFormat("en", { dateStyle: "medium", timeStyle: "long", hourCycle: "h23" });

/** @type {[string, number][]} */
const UNITS_OF_TIME = [
  ["d", 86_400_000],
  ["h", 3_600_000],
  ["min", 60_000],
  ["s", 1000],
];

export const count = whole.format;
export const compact = short.format;
export const timeOfDay = clock.format;

/** @param {number} perSecond */
export function rate(perSecond) {
  return (perSecond < 100 ? tenths : whole).format(perSecond);
}

/**
 * @param {number} number
 * @param {string} noun
 */
export function counted(number, noun) {
  return `${count(number)} ${noun}${number === 1 ? "" : "s"}`;
}

/** @param {number} bytes */
export function size(bytes) {
  const units = ["B", "KiB", "MiB", "GiB", "TiB"];
  const power = Math.min(Math.floor(Math.log2(Math.max(bytes, 1)) / 10), units.length - 1);
  return `${tenths.format(bytes / 1024 ** power)} ${units[power]}`;
}

/**
 * In its two largest units.
 * @param {number} ms
 */
export function duration(ms) {
  const largest = UNITS_OF_TIME.findIndex(([, length]) => ms >= length);
  if (largest < 0) return "<1 s";
  const [[unit, length], next] = UNITS_OF_TIME.slice(largest);
  const rest = next ? Math.floor((ms % length) / next[1]) : 0;
  return `${count(Math.floor(ms / length))} ${unit}${rest ? ` ${rest} ${next[0]}` : ""}`;
}

/**
 * A producer may send any number as a time, and not every number is a date.
 * @param {number} time
 */
export function moment(time) {
  return Number.isNaN(new Date(time).getTime()) ? String(time) : calendar.format(time);
}

/** @param {number} time */
export function fromNow(time) {
  const ahead = time - Date.now();
  if (Math.abs(ahead) < 1000) return "now";
  return ahead > 0 ? `in ${duration(ahead)}` : `${duration(-ahead)} ago`;
}

/** @param {unknown} value */
export function text(value) {
  return typeof value === "string" ? value : JSON.stringify(value);
}
