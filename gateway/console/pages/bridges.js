// The bridges that run inside this broker.

import { at, get, post } from "../api.js";
import { h } from "../dom.js";
import { attempt } from "../ui/dialog.js";
import { icon } from "../ui/icons.js";
import { badge, button, callout, emptyState, heading, name, number } from "../ui/widgets.js";

/** @import { Context, Page } from "../live.js" */
/** @import { Bridge } from "../types.js" */
/** @import { Tone } from "../ui/widgets.js" */

/** @type {Record<Bridge["state"], [Tone, string]>} */
const STATES = {
  connecting: ["warn", "Connecting"],
  running: ["good", "Running"],
  paused: ["warn", "Paused"],
  failed: ["bad", "Failed"],
  stopped: ["plain", "Stopped"],
};

/**
 * @param {Context} context
 * @returns {Page}
 */
export function bridgesPage({ me }) {
  /** @type {Bridge[]} */
  let bridges;
  const none = emptyState(
    "bridges",
    "No bridges",
    "Add a [[bridges]] table to the configuration file, and send SIGHUP.",
  );
  return {
    title: "Bridges",
    async load(signal) {
      bridges = await get(at("bridges"), signal);
    },
    view: () => [
      heading("Bridges", "Forwarding from one destination to another, here or on other brokers"),
      bridges.length > 0 ? bridges.map((bridge) => bridgeCard(bridge, me.may_administer)) : h("div.card", null, none),
    ],
  };
}

/**
 * @param {Bridge} bridge
 * @param {boolean} mayControl
 */
function bridgeCard(bridge, mayControl) {
  const [tone, state] = STATES[bridge.state];
  /** @type {[string, number][]} */
  const counts = [
    ["Forwarded", bridge.forwarded],
    ["On their way", bridge.held],
    ["Refused", bridge.refused],
    ["Dead-lettered", bridge.dead_lettered],
    ["Outages", bridge.outages],
  ];
  if (bridge.possibly_lost > 0) counts.push(["Possibly lost", bridge.possibly_lost]);
  const figures = counts.map(([label, value]) => h("div", null, h("dt", null, label), h("dd", null, number(value))));
  const [source, target] = [end(bridge.source, bridge.source_broker), end(bridge.target, bridge.target_broker)];
  const title = h("h2", null, name(bridge.name), badge(tone, state), badge("plain", bridge.quality));
  return h(
    "section.card",
    { key: bridge.name, "aria-label": bridge.name, "data-row": "" },
    h("div.bar", null, title, mayControl && bridge.state !== "stopped" && control(bridge)),
    h(
      "div.inset.stack",
      null,
      h("div.ends", null, source, icon("move"), h("span.unseen", null, "to"), target),
      h("dl.counts", null, figures),
      bridge.last_error && callout(tone === "good" ? "plain" : tone, "Latest error", name(bridge.last_error)),
    ),
  );
}

/**
 * @param {string} destination
 * @param {string} broker
 */
function end(destination, broker) {
  return h("div", null, h("span.code", null, name(destination)), h("small", null, name(broker)));
}

/** @param {Bridge} bridge */
function control({ name, state }) {
  const isHalted = state === "paused" || state === "failed";
  const label = state === "failed" ? "Try again" : isHalted ? "Resume" : "Pause";
  const act = () =>
    attempt(post(at("bridges", name, isHalted ? "resume" : "pause")), `${isHalted ? "Resumed" : "Paused"} the bridge.`);
  return button(label, act, { icon: isHalted ? "play" : "pause", "data-primary": "" });
}
