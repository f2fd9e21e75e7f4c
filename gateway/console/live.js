// Keeps the open page current. One load runs at a time, and a new one cancels it, so an old answer never shows.

/** @import { Child } from "./dom.js" */
/** @import { Identity } from "./types.js" */

/** @typedef {{ vhost: string, me: Identity }} Context */

/**
 * @typedef {object} Page
 * @property {string} title
 * @property {(signal: AbortSignal) => Promise<void>} load
 * @property {() => Child} view Called only once a load has succeeded.
 */

const INTERVAL_MS = 2000;

export const live = {
  /** @type {Page | null} */
  page: null,
  hasLoaded: false,
  /** @type {unknown} Why the latest load failed, if it did. */
  error: null,
  isFrozen: false,
  redraw: () => {},
};

let loading = new AbortController();
let timer = 0;

export function redraw() {
  live.redraw();
}

/** @param {Page | null} page */
export function show(page) {
  Object.assign(live, { page, hasLoaded: false, error: null });
  redraw();
  return refresh();
}

export async function refresh() {
  clearTimeout(timer);
  loading.abort();
  loading = new AbortController();
  const { signal } = loading;
  if (!live.page) return;

  const error = await live.page.load(signal).catch((error) => error);
  if (signal.aborted) return;
  live.error = error;
  live.hasLoaded ||= !error;
  timer = window.setTimeout(refreshIfWatched, INTERVAL_MS);
  redraw();
}

function refreshIfWatched() {
  if (!live.isFrozen && !document.hidden) refresh();
}

export function toggleFrozen() {
  live.isFrozen = !live.isFrozen;
  redraw();
  refreshIfWatched();
}

document.addEventListener("visibilitychange", refreshIfWatched);
