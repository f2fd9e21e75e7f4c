// What surrounds every page: navigation, the virtual host, and what to show while there is no data.

import { Failure, reasonOf } from "./api.js";
import { byId, h } from "./dom.js";
import { showShortcuts } from "./keys.js";
import { live, refresh, toggleFrozen } from "./live.js";
import { here, linkTo, param } from "./route.js";
import { icon } from "./ui/icons.js";
import { brand, button, callout, emptyState, iconButton, name } from "./ui/widgets.js";

/** @import { Identity } from "./types.js" */

const THEME = "crossdock.theme";

const SECTIONS = /** @type {const} */ ([
  ["overview", "Overview", "g o"],
  ["queues", "Queues", "g q"],
  ["exchanges", "Exchanges", "g e"],
  ["scheduled", "Scheduled", "g s"],
  ["subscriptions", "Subscriptions", "g u"],
  ["connections", "Connections", "g c"],
  ["bridges", "Bridges", "g b"],
  ["cluster", "Cluster", "g l"],
]);

/**
 * @param {Identity} me
 * @param {number} visit Changes with the page, so that nothing typed on one is left on the next.
 * @param {() => void} logOut
 */
export function shell(me, visit, logOut) {
  const section = here().page === "queue" ? "queues" : here().page;
  const links = SECTIONS.map(([page, label, key]) => {
    const props = { href: linkTo(page), "data-key": key, "aria-current": page === section ? "page" : null };
    return h("a", props, icon(page), label);
  });
  return h(
    "div.shell",
    { key: "shell" },
    h("button.skip", { onclick: () => byId("main").focus() }, "Skip to the content"),
    h(
      "header.sidebar",
      null,
      brand(),
      hostSwitcher(me, section),
      h("nav", { "aria-label": "Sections" }, links),
      h(
        "div.account",
        null,
        liveSwitch(),
        h("span.user", { title: me.name }, name(me.name)),
        iconButton("theme", "Switch between light and dark", switchTheme),
        iconButton("keyboard", "Keyboard shortcuts", showShortcuts, "?"),
        iconButton("leave", "Log out", logOut),
      ),
    ),
    h("main", { id: "main", tabindex: -1 }, h("div.page", { key: visit }, content())),
  );
}

/**
 * @param {Identity} me
 * @param {string} section
 */
function hostSwitcher(me, section) {
  const vhost = param("vhost");
  const options = [...new Set([...me.vhosts, vhost])].map((host) => h("option", { key: host, value: host }, host));
  /** @param {{ target: HTMLSelectElement }} event */
  const onchange = ({ target }) => location.assign(linkTo(section, { vhost: target.value }));
  return h(
    "div.host",
    null,
    h("label", { for: "vhost" }, "Virtual host"),
    h("select", { id: "vhost", value: vhost, "data-key": "g v", onchange }, options),
  );
}

function liveSwitch() {
  const isOffline = live.error instanceof Failure && live.error.status === 0;
  const [label, tone] = live.isFrozen ? ["Frozen", "warn"] : isOffline ? ["Offline", "bad"] : ["Live", "good"];
  const title = live.isFrozen ? "Resume live updates" : "Freeze live updates";
  return h("button.pulse", { class: tone, title, "data-key": "f", onclick: toggleFrozen }, h("span.dot"), label);
}

function content() {
  const { page, error, hasLoaded } = live;
  const status = error instanceof Failure ? error.status : 0;
  const title = status === 403 ? "You may not see this" : status === 404 ? "Not found" : "";
  if (error && (title || !hasLoaded)) {
    const way = title ? h("a.button", { href: linkTo("queues") }, "Go to the queues") : button("Try again", refresh);
    const state = emptyState(
      status === 403 ? "lock" : "alert",
      title || "This could not be loaded",
      reasonOf(error),
      way,
    );
    return h("div.card", { key: "failed", role: "alert" }, state);
  }
  if (!hasLoaded) return h("div.loading", { key: "loading", role: "progressbar", "aria-label": "Loading" });
  return [
    error ? callout("bad", "Out of date", `${reasonOf(error)} This is what it last reported.`) : null,
    page?.view(),
  ];
}

export function restoreTheme() {
  const theme = localStorage.getItem(THEME);
  if (theme) document.documentElement.dataset.theme = theme;
}

/** Choosing the system's own theme goes back to following the system. */
function switchTheme() {
  const { dataset } = document.documentElement;
  const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  const theme = (dataset.theme ?? system) === "dark" ? "light" : "dark";
  delete dataset.theme;
  if (theme === system) localStorage.removeItem(THEME);
  else localStorage.setItem(THEME, theme);
  restoreTheme();
}
