// Line drawings on a grid of 20, each one path.

import { h } from "../dom.js";

const RING = "M10 2.5a7.5 7.5 0 1 0 0 15 7.5 7.5 0 0 0 0-15";

const PATHS = {
  overview: "M2 10.5h3.5L8 4l4 12 2.5-5.5H18",
  queues: "M3 5.5h14v9H3zM7.5 5.5v9M12.5 5.5v9",
  exchanges: "M2.5 10H8l5-5.5h4.5M8 10h9.5M8 10l5 5.5h4.5",
  scheduled: `${RING}M10 6v4.3l2.7 1.7`,
  subscriptions: "M4 10a6 6 0 0 1 6 6M4 4.5A11.5 11.5 0 0 1 15.5 16M4.5 15.5h.01",
  connections: "M7.5 2.5v4M12.5 2.5v4M5 6.5h10V9a5 5 0 0 1-10 0zM10 14v3.5",
  bridges: "M2 13h16M5.5 4.5V16M14.5 4.5V16M5.5 5.5c1.5 5 7.5 5 9 0M5.5 5.5 2 10M14.5 5.5 18 10",
  cluster: "M7.5 2.5h5v5h-5zM2 12.5h5v5H2zM13 12.5h5v5h-5zM8.5 7.5l-3 5M11.5 7.5l3 5M7 15h6",
  theme: `${RING}M10 2.5v15M10 6.5h6.5M10 10h7.5M10 13.5h6.5`,
  keyboard: "M2 5h16v10H2zM5.5 8.5h.01M8.5 8.5h.01M11.5 8.5h.01M14.5 8.5h.01M7 12h6",
  leave: "M8 3.5H4v13h4M8.5 10H17M14 6.5l3.5 3.5-3.5 3.5",
  search: "M9 3.5a5.5 5.5 0 1 0 0 11 5.5 5.5 0 0 0 0-11M13 13l4 4",
  filter: "M3 4.5h14l-5.5 6.5v5l-3-1.5V11z",
  alert: `${RING}M10 6.3v4.3M10 13.6h.01`,
  check: `${RING}M6.8 10.3l2.2 2.2 4.2-4.8`,
  lock: "M4.5 9h11v8h-11zM7 9V6a3 3 0 0 1 6 0v3",
  pause: "M7 4.5v11M13 4.5v11",
  play: "M6 4l10 6-10 6z",
  send: "M17.5 2.5 2.5 8.5l6 3 3 6zM8.5 11.5l4-4",
  trace: "M2 10s3-5.5 8-5.5 8 5.5 8 5.5-3 5.5-8 5.5S2 10 2 10M10 8a2 2 0 1 0 0 4 2 2 0 0 0 0-4",
  replay: "M7 3.5 3.5 7 7 10.5M3.5 7H12a4.5 4.5 0 0 1 0 9H7",
  move: "M3 10h13.5M12 5.5l4.5 4.5-4.5 4.5",
  delete: "M3.5 5.5h13M8 5.5V3h4v2.5M5 5.5l.8 11.5h8.4L15 5.5",
  close: "M5 5l10 10M15 5 5 15",
  previous: "M12.5 5l-5 5 5 5",
  next: "M7.5 5l5 5-5 5",
};

/** @typedef {keyof typeof PATHS} Icon */

/** @param {Icon} name */
export function icon(name) {
  return h("svg.icon", { viewBox: "0 0 20 20", "aria-hidden": true }, h("path", { d: PATHS[name] }));
}
