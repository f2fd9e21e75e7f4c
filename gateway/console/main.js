// Starts the console: the login first, and then the page that the address names.

import { at, Failure, get, login, reasonOf } from "./api.js";
import { byId, render } from "./dom.js";
import { handleKey } from "./keys.js";
import { live, show } from "./live.js";
import { bridgesPage } from "./pages/bridges.js";
import { clusterPage } from "./pages/cluster.js";
import { connectionsPage } from "./pages/connections.js";
import { exchangesPage } from "./pages/exchanges.js";
import { loginView } from "./pages/login.js";
import { overviewPage } from "./pages/overview.js";
import { queuePage } from "./pages/queue.js";
import { queuesPage } from "./pages/queues.js";
import { scheduledPage } from "./pages/scheduled.js";
import { subscriptionsPage } from "./pages/subscriptions.js";
import { here, param, setParams } from "./route.js";
import { restoreTheme, shell } from "./shell.js";
import { clearNotices, closeDialog } from "./ui/dialog.js";

/** @import { Context, Page } from "./live.js" */
/** @import { Identity } from "./types.js" */

/** @type {Map<string, (context: Context) => Page>} */
const PAGES = new Map([
  ["overview", overviewPage],
  ["queues", queuesPage],
  ["queue", queuePage],
  ["exchanges", exchangesPage],
  ["scheduled", scheduledPage],
  ["subscriptions", subscriptionsPage],
  ["connections", connectionsPage],
  ["bridges", bridgesPage],
  ["cluster", clusterPage],
]);

/** @type {Identity | null} */
let me = null;
let refusal = "";
let visits = 0;

live.redraw = () => {
  if (live.error instanceof Failure && live.error.status === 401) {
    logOut("The broker no longer accepts your login. Log in again.");
  } else {
    render(byId("app"), me ? shell(me, visits, () => logOut("")) : loginView(refusal, logIn));
  }
};

/** @param {string} authorization */
async function logIn(authorization) {
  login.set(authorization);
  try {
    me = await get(at("whoami"));
  } catch (error) {
    logOut(reasonOf(error));
    return;
  }
  visit();
}

/** @param {string} reason */
function logOut(reason) {
  login.forget();
  [me, refusal] = [null, reason];
  document.title = "Log in · Crossdock";
  closeDialog();
  clearNotices();
  show(null);
  if (!document.activeElement?.closest("form")) document.querySelector("input")?.focus();
}

function visit() {
  if (!me) return;
  if (!param("vhost")) setParams({ vhost: me.vhosts.includes("/") ? "/" : (me.vhosts[0] ?? "/") });
  const page = (PAGES.get(here().page) ?? missingPage)({ vhost: param("vhost"), me });
  visits += 1;
  document.title = `${page.title} · Crossdock`;
  closeDialog();
  show(page);
  scrollTo(0, 0);
  // Arrow keys choose one virtual host after another, so the switcher keeps the focus.
  if (!document.activeElement?.matches("select")) byId("main").focus({ preventScroll: true });
}

/** @returns {Page} */
function missingPage() {
  const failure = new Failure(404, "The console has no page at this address.");
  return { title: "Not found", load: () => Promise.reject(failure), view: () => null };
}

restoreTheme();
addEventListener("hashchange", visit);
addEventListener("keydown", handleKey);
const remembered = login.get();
if (remembered) logIn(remembered);
else logOut("");
