// The console in headless Chromium, against the real broker.

import assert from "node:assert/strict";
import { after, test } from "node:test";
import { isDeepStrictEqual } from "node:util";
import {
  api,
  logIn,
  MARKUP,
  newHost,
  openTab,
  prepareBranch,
  startBroker,
  startCluster,
  subscribeDurably,
} from "./console-support.js";
import { eventually, launchChromium, setting } from "./support.js";

const browser = await launchChromium();
after(() => browser.close());

const hashOf = (page, query) => `#/${page}?${new URLSearchParams(query)}`;
const button = (scope, name) => scope.getByRole("button", { name, exact: true });
const rows = (page, name) => page.getByRole("table", { name }).locator("[data-row]");
const listed = (page, name) => rows(page, name).locator("[data-primary]").allTextContents();
const focused = (page) => page.locator(":focus").textContent();
const notice = (page, text) => page.getByRole("status").getByText(text).waitFor();
const title = (page) => page.getByRole("heading", { level: 1 }).textContent();
const cells = (page, name) =>
  rows(page, name).evaluateAll((all) => all.map((row) => [...row.cells].map((cell) => cell.textContent)));

async function open(t, name, query) {
  const page = await openTab(t, browser, hashOf(name, query));
  await logIn(page);
  await page.locator(".heading").waitFor();
  return page;
}

async function becomes(probe, expected) {
  await eventually(async () => isDeepStrictEqual(await probe(), expected)).catch(() => {});
  assert.deepEqual(await probe(), expected);
}

async function press(page, ...keys) {
  for (const key of keys) await page.keyboard.press(key);
}

async function confirm(page, verb) {
  await button(page.getByRole("dialog"), verb).click();
}

test("the page needs no login, and is served under a strict policy", async () => {
  const response = await fetch(setting("BROKER_HTTP_URL"));
  const policy = response.headers.get("content-security-policy");
  assert.match(policy, /default-src 'none'.*frame-ancestors 'none'.*require-trusted-types-for/);
  assert.doesNotMatch(policy, /unsafe|\*/);
  const again = await fetch(response.url, { headers: { "if-none-match": response.headers.get("etag") } });
  assert.deepEqual([response.status, again.status], [200, 304]);
});

test("a wrong login is refused, and a right one lasts until logging out", async (t) => {
  const page = await openTab(t, browser);
  await logIn(page, "nobody", "mistyped");
  await page.getByRole("alert").waitFor();
  await logIn(page);
  await becomes(() => title(page), "Overview");
  await page.reload();
  await becomes(() => title(page), "Overview");

  await button(page, "Log out").click();
  await page.reload();
  await page.getByLabel("Password").waitFor();
  assert.equal(await page.evaluate(() => sessionStorage.length + localStorage.length), 0);
});

test("by keyboard alone, an operator finds dead letters, reads one and sends them back", async (t) => {
  const { vhost, kill, drain, depth } = await newHost(t);
  const [orders, dead] = [`orders ${MARKUP}`, `dead ${MARKUP}`];
  await kill(orders, dead, ["first", `second ${MARKUP}`, "third"]);
  const page = await openTab(t, browser, hashOf("overview", { vhost }));
  await page.locator("input:focus").waitFor();
  await press(page, ..."guest", "Tab", ..."guest", "Enter");

  await rows(page, "Needs attention").getByText("Dead letters").waitFor();
  await press(page, "j");
  assert.equal(await focused(page), dead);
  await press(page, "Enter");
  await rows(page, "Messages").first().waitFor();
  await press(page, "j", "j", "Enter");
  assert.equal(await page.getByRole("group", { name: "Body", exact: true }).textContent(), `second ${MARKUP}`);
  assert((await page.locator(".deaths").textContent()).startsWith(`Rejected in ${orders}, `));

  await press(page, "x", "r");
  await page.getByRole("dialog", { name: "Replay 1 message?" }).waitFor();
  await press(page, "Enter");
  await notice(page, "Replayed 1 message.");
  assert.deepEqual(await drain(orders), [`second ${MARKUP}`]);
  await becomes(() => focused(page), "third");

  await press(page, "r");
  await page.getByRole("dialog", { name: "Replay all messages?" }).waitFor();
  await press(page, "Enter");
  await page.getByText("No messages are waiting").waitFor();
  assert.deepEqual([await drain(orders), await depth(dead)], [["first", "third"], 0]);
});

test("a queue leads to its own dead letters, and replaying those leaves the others", async (t) => {
  const { vhost, kill, drain } = await newHost(t);
  await kill("o'clock", "dead", ["mine"]);
  await kill("other", "dead", ["theirs"]);
  const page = await open(t, "queue", { vhost, name: "o'clock" });
  await page.getByRole("link", { name: "Read them" }).click();
  await becomes(() => listed(page, "Messages"), ["mine"]);
  await button(page, "Replay matching").click();
  await confirm(page, "Replay");
  await notice(page, "Replayed 1 message.");
  assert.deepEqual([await drain("o'clock"), await drain("dead")], [["mine"], ["theirs"]]);
});

test("any name reaches its own queue, and stays text", async (t) => {
  const { vhost, fill, drain } = await newHost(t);
  const names = [MARKUP, "a/b", "a%2Fb", "100%", "#?&=+", ".", "..", "../x", " two  spaces ", "a,/topic/*", "żółw 🐢"];
  for (const name of names) await fill(name, [`for ${name}!`]);
  const page = await open(t, "queues", { vhost });
  assert.deepEqual((await listed(page, "Queues")).sort(), names.toSorted());

  for (const name of names) {
    const index = (await listed(page, "Queues")).indexOf(name);
    await rows(page, "Queues").nth(index).getByRole("link").click();
    await becomes(() => title(page), name);
    await press(page, "s");
    await page.getByRole("textbox", { name: "Body" }).fill("sent");
    await confirm(page, "Send");
    await becomes(() => rows(page, "Messages").count(), 2);
    assert.deepEqual(await drain(name), [`for ${name}!`, "sent"]);
    await page.goBack();
    await rows(page, "Queues").first().waitFor();
  }
});

test("a body reads as JSON, text or hexadecimal, with nothing rounded or taken for markup", async (t) => {
  const { vhost, fill } = await newHost(t);
  const json = `{"id":12345678901234567890,"2":[],"note":${JSON.stringify(MARKUP)}}`;
  const long = `${"long ".repeat(2000)}end`;
  const bodies = [json, Buffer.of(0, 255, 60, 98, 62), long, "x".repeat(300_000)];
  const options = { headers: { [MARKUP]: MARKUP }, correlationId: MARKUP, timestamp: 2 ** 53 - 1 };
  await fill("q", bodies, () => options);
  const page = await open(t, "queue", { vhost, name: "q" });
  const toggle = (index) => rows(page, "Messages").nth(index).getByRole("button").click();
  const body = () => page.getByRole("group", { name: "Body", exact: true }).textContent();

  await toggle(0);
  assert.equal(await body(), `{\n  "id": 12345678901234567890,\n  "2": [],\n  "note": ${JSON.stringify(MARKUP)}\n}`);
  assert.equal(await page.locator(".reader .facts").getByText(MARKUP, { exact: true }).count(), 3);
  await button(page, "Text").click();
  assert.equal(await body(), json);
  await toggle(0);
  await toggle(1);
  assert.match(await body(), /^000000 {2}00 ff 3c 62 3e +\.\.<b>$/);
  await toggle(1);
  await toggle(2);
  await becomes(body, long);
  await toggle(3);
  await page.getByText("Only the first 256 KiB are shown.").waitFor();
});

test("moving and deleting take what a selector matches on every page, and only once confirmed", async (t) => {
  const { vhost, fill, depth } = await newHost(t);
  const bodies = Array.from({ length: 120 }, (_, index) => `m${index}`);
  await fill("from", bodies, (index) => ({ headers: { n: index } }));
  await fill(MARKUP, []);
  const page = await open(t, "queue", { vhost, name: "from" });
  const select = async (selector) => {
    await page.getByLabel("Selector").fill(selector);
    await press(page, "Enter");
  };
  await press(page, "n");
  await becomes(() => listed(page, "Messages"), bodies.slice(50, 100));

  await select("n < 'red'");
  await page.getByRole("alert").getByText("position").waitFor();
  assert(await button(page, "Delete matching").isDisabled());

  await select("n >= 20");
  await becomes(() => listed(page, "Messages"), bodies.slice(20, 70));
  await button(page, "Move matching").click();
  await page.getByLabel("To the queue").fill("missing");
  await confirm(page, "Move");
  await page.getByRole("dialog").getByRole("alert").getByText("missing").waitFor();
  await page.getByLabel("To the queue").fill(MARKUP);
  await confirm(page, "Move");
  await notice(page, "Moved 100 messages.");
  assert.deepEqual([await depth("from"), await depth(MARKUP)], [20, 100]);

  await select("");
  await becomes(() => rows(page, "Messages").count(), 20);
  await press(page, "Escape", "d");
  assert.equal(await focused(page), "Cancel");
  await press(page, "Enter");
  assert.equal(await depth("from"), 20);
  await press(page, "a", "j", "x", "d");
  await confirm(page, "Delete");
  await notice(page, "Deleted 19 messages.");
  await becomes(() => listed(page, "Messages"), ["m0"]);
});

test("replaying says which messages it had to leave, and why", async (t) => {
  const { vhost, kill, channel } = await newHost(t);
  await kill("gone", "dead", ["orphan"]);
  await channel.deleteQueue("gone");
  const page = await open(t, "queue", { vhost, name: "dead" });
  await press(page, "r", "Enter");
  await notice(page, /Replayed 0 messages\. Left 1 in place: .*gone/);
});

test("focus, typing and chosen messages outlast refreshes", async (t) => {
  const { vhost, fill } = await newHost(t);
  await fill("a", ["one", "two"]);
  await fill("b", ["one"]);
  const page = await open(t, "queues", { vhost, sort: "ready", descending: true });
  await press(page, "j", "j");
  await fill("b", ["two", "three"]);
  await becomes(() => listed(page, "Queues"), ["b", "a"]);
  assert.equal(await focused(page), "b");

  await press(page, "Enter");
  await rows(page, "Messages").first().waitFor();
  await press(page, "j", "x", "/");
  await page.keyboard.type("half a sel");
  await fill("b", ["four"]);
  await button(page, "Refresh the list").waitFor();
  await page.keyboard.type("ector");
  assert.equal(await page.getByLabel("Selector").inputValue(), "half a selector");
  await button(page, "Refresh the list").click();
  await becomes(() => listed(page, "Messages"), ["one", "two", "three", "four"]);
  assert(await page.getByLabel("Choose message 1").isChecked());
});

test("a queue is paused, traced, sent to and charted", async (t) => {
  const { vhost, fill, channel } = await newHost(t);
  await fill(MARKUP, []);
  const received = [];
  await channel.consume(MARKUP, (message) => received.push(message), { noAck: true, consumerTag: MARKUP });
  const page = await open(t, "queue", { vhost, name: MARKUP });
  await rows(page, "Consumers").getByText(MARKUP, { exact: true }).waitFor();
  await button(page, "Pause").click();
  await button(page, "Resume").waitFor();
  await button(page, "Trace").click();
  await page.getByRole("button", { name: "Trace", pressed: true }).waitFor();
  assert.deepEqual(await api("GET", ["v1", "vhosts", vhost, "traces"]), [{ destination: `/queue/${MARKUP}` }]);

  await button(page, "Send a message").click();
  await page.getByRole("textbox", { name: "Body" }).fill(`żółw ${MARKUP}`);
  await page.getByLabel("Headers").fill("no colon");
  await confirm(page, "Send");
  await page.getByRole("alert").getByText("needs a name and a value").waitFor();
  await page.getByLabel("Headers").fill("where: a&b=c:d");
  await confirm(page, "Send");
  const depth = page.getByRole("region", { name: "Depth" });
  await becomes(() => depth.getByRole("listitem").first().textContent(), "Ready1");
  await depth.locator("polyline").first().waitFor({ state: "attached" });
  assert.equal(received.length, 0);

  await button(page, "Resume").click();
  const { content, properties } = await eventually(() => received[0]);
  assert.deepEqual([String(content), properties.headers.where], [`żółw ${MARKUP}`, "a&b=c:d"]);
});

test("ten thousand queues are searched, sorted and paged a screenful at a time", async (t) => {
  const { vhost, channel, fill } = await newHost(t);
  const names = Array.from({ length: 10_000 }, (_, index) => `q${String(index).padStart(5, "0")}`);
  await Promise.all(names.map((name) => channel.assertQueue(name, { durable: false })));
  await fill("stuck", ["one"]);
  const page = await open(t, "overview", { vhost });
  assert.deepEqual(await listed(page, "Needs attention"), ["stuck"]);

  const started = performance.now();
  await press(page, "g", "q");
  await page.getByText("1–50 of 10,001").waitFor();
  await press(page, "n");
  await becomes(() => listed(page, "Queues"), names.slice(50, 100));
  await button(page, "Ready").click();
  await becomes(async () => (await listed(page, "Queues"))[0], "stuck");
  await press(page, "/");
  await page.keyboard.type("Q09876");
  await becomes(() => listed(page, "Queues"), ["q09876"]);
  const elapsed = Math.round(performance.now() - started);
  t.diagnostic(`opening, paging, sorting and searching took ${elapsed} ms in all`);
  assert(elapsed < 10_000);

  await page.reload();
  await becomes(() => listed(page, "Queues"), ["q09876"]);
});

test("scheduled messages are listed, and one is cancelled", async (t) => {
  const { vhost, fill } = await newHost(t);
  const page = await open(t, "scheduled", { vhost });
  await page.getByText("Nothing is scheduled").waitFor();
  await fill("later", [MARKUP, "kept"], (index) => ({ headers: { "x-delay": (index + 2) * 3_600_000 } }));
  await becomes(() => listed(page, "Messages"), [MARKUP, "kept"]);
  assert.match(await rows(page, "Messages").first().textContent(), /later.*in (1 h 59 min|2 h)/);
  await press(page, "j", "x", "d");
  await confirm(page, "Unschedule");
  await becomes(() => listed(page, "Messages"), ["kept"]);
});

test("connections are listed by protocol and closed, and then a subscription is deleted", async (t) => {
  const { vhost } = await newHost(t);
  const socket = await subscribeDurably(t, { vhost, clientId: `stomp ${MARKUP}`, name: MARKUP, topic: "news.#" });
  const page = await open(t, "connections", { vhost, search: vhost });
  assert.equal(await rows(page, "Connections").count(), 2);
  await page.getByRole("group", { name: "Protocol" }).getByRole("button", { name: /stomp/i }).click();
  assert.equal(await rows(page, "Connections").count(), 1);
  await button(page, `Close stomp ${MARKUP}`).click();
  await confirm(page, "Close it");
  await eventually(() => socket.closed);

  await page.getByRole("link", { name: "Subscriptions" }).click();
  await rows(page, "Subscriptions").getByText("news.#").waitFor();
  await button(page, `Delete ${MARKUP}`).click();
  await confirm(page, "Delete");
  await page.getByText("No subscriptions").waitFor();
});

test("a branch in doubt is committed, and another rolled back", async (t) => {
  const { vhost, fill, drain } = await newHost(t);
  await fill("q", []);
  for (const name of ["<marquee>yes", "<marquee>no"]) await prepareBranch(t, { vhost, queue: "q", name });
  const page = await open(t, "subscriptions", { vhost });
  for (const [hasText, verb] of Object.entries({ "<marquee>yes": "Commit", "<marquee>no": "Roll back" })) {
    await button(rows(page, "Transactions in doubt").filter({ hasText }), verb).click();
    await confirm(page, verb);
  }
  await page.getByText("Nothing is in doubt").waitFor();
  assert.deepEqual(await drain("q"), ["<marquee>yes"]);
});

test("a bridge is paused and resumed, and a broker that goes away is reported", async (t) => {
  const ends = `source = { destination = "/queue/<marquee>" }\ntarget = { destination = "/queue/out" }`;
  const { origin, child } = await startBroker(t, `[[bridges]]\nname = "to the depot"\n${ends}`);
  const page = await openTab(t, browser, "#/bridges", origin);
  await logIn(page);
  const bridge = page.getByRole("region", { name: "to the depot" });
  await bridge.getByText("/queue/<marquee>").waitFor();
  await button(bridge, "Pause").click();
  await bridge.getByText("Paused").waitFor();
  await button(bridge, "Resume").click();
  await bridge.getByText("Running").waitFor();

  child.kill();
  await page.getByText("Out of date").waitFor();
  assert(await bridge.isVisible());
});

test("a lone broker says that it is in no cluster", async (t) => {
  const page = await open(t, "overview", {});
  await press(page, "g", "l");
  await page.getByText("This broker is in no cluster").waitFor();
});

test("a follower shows the cluster's members, and a new leader once the old one is killed", async (t) => {
  const nodes = await startCluster(t, ["a", "b", "c"]);
  const headers = { authorization: `Basic ${btoa("guest:guest")}` };
  const status = await (await fetch(`${nodes[0].origin}/v1/cluster`, { headers })).json();
  const leader = nodes.find(({ name }) => name === status.leader);
  const page = await openTab(t, browser, "#/cluster", nodes.find((node) => node !== leader).origin);
  await logIn(page);
  await becomes(
    () => cells(page, "Members"),
    nodes.map((node) => [node.name + node.address, node === leader ? "Leader" : "Follower", "Yes", "0"]),
  );

  leader.child.kill("SIGKILL");
  await page.getByText(`The leader gets no answer from ${leader.name}.`).waitFor();
  const members = await cells(page, "Members");
  assert.deepEqual(members[nodes.indexOf(leader)].slice(1, 3), ["Follower", "No"]);
  assert.equal(members.filter(([, role]) => role === "Leader").length, 1);
});

test("the overview leads to members that are unreachable, whose names stay text and fit a phone", async (t) => {
  const long = "W".repeat(200);
  const members = [
    { name: long, address: "127.0.0.1:1", role: "leader", reachable: true, lag: 0 },
    { name: MARKUP, address: MARKUP, role: "follower", reachable: false, lag: 12_345 },
    { name: "new", address: "127.0.0.1:3", role: "joining", reachable: null, lag: null },
  ];
  const page = await openTab(t, browser);
  await page.route("**/v1/cluster", (route) => route.fulfill({ json: { node: long, leader: long, term: 7, members } }));
  await page.setViewportSize({ width: 360, height: 740 });
  await logIn(page);
  await page.getByText(`The leader gets no answer from ${MARKUP}.`).waitFor();
  await page.getByRole("link", { name: "See the members" }).click();
  await becomes(
    () => cells(page, "Members"),
    [
      [`${long}127.0.0.1:1`, "Leader", "Yes", "0"],
      [MARKUP + MARKUP, "Follower", "No", "12,345"],
      ["new127.0.0.1:3", "Joining", "Unknown", "–"],
    ],
  );
  assert.deepEqual(await page.locator(".tiles .figure").allTextContents(), [long, "1", "12,345"]);
  assert.equal(await page.evaluate(() => document.documentElement.scrollWidth), 360);
});

test("a cluster with several engines shows who leads each, and the lag in each", async (t) => {
  const members = [
    { name: "a", address: ":1", role: "leader", reachable: true, lag: null, leads: [0, 1], lags: [0, 0, null] },
    { name: "b", address: ":2", role: "follower", reachable: true, lag: null, leads: [], lags: [3, 0, null] },
  ];
  const engines = ["a", "a", null].map((leader, number) => ({ number, leader, term: 7 }));
  const page = await openTab(t, browser, "#/cluster");
  const json = { node: "a", leader: "a", term: 7, members, engines };
  await page.route("**/v1/cluster", (route) => route.fulfill({ json }));
  await logIn(page);
  await becomes(
    () => cells(page, "Engines"),
    [
      ["0", "a", "7"],
      ["1", "a", "7"],
      ["2", "None", "7"],
    ],
  );
  assert.deepEqual(
    (await cells(page, "Members")).map((row) => row.slice(4)),
    [
      ["0, 1", "0 / 0 / –"],
      ["–", "3 / 0 / –"],
    ],
  );
});

test("a monitor sees counts but no messages, and is logged out once deleted", async (t) => {
  const { vhost, fill } = await newHost(t);
  await fill("q", ["secret"]);
  const user = `żółw ${MARKUP}`;
  await api("PUT", ["api", "users", user], { password: "hasło:1", tags: "monitoring" });
  const page = await openTab(t, browser, hashOf("queue", { vhost, name: "q" }));
  await logIn(page, user, "hasło:1");
  await page.getByText("You may not read these messages").waitFor();
  assert.match(await page.locator(".tiles").textContent(), /^Ready1/);
  await api("DELETE", ["api", "users", user]);
  await page.getByRole("alert").getByText("Log in again").waitFor();
});

test("the switcher changes the virtual host, and what is not there is said to be missing", async (t) => {
  const { vhost, channel } = await newHost(t);
  await channel.assertExchange(MARKUP, "topic");
  const page = await open(t, "exchanges", { vhost: "/" });
  await page.getByLabel("Virtual host").selectOption(vhost);
  await rows(page, "Exchanges").getByText(MARKUP).waitFor();
  for (const hash of [hashOf("queue", { vhost, name: MARKUP }), "#/constructor", "#/queues?vhost=%zz&offset=-1"]) {
    await page.goto(`${setting("BROKER_HTTP_URL")}/#/bridges`);
    await page.getByText("No bridges").waitFor();
    await page.goto(`${setting("BROKER_HTTP_URL")}/${hash}`);
    await page.getByRole("alert").getByText("Not found", { exact: true }).waitFor();
  }
});

test("every page fits a phone and labels its controls, and the theme is kept", async (t) => {
  const { vhost, kill } = await newHost(t);
  const name = "W".repeat(200);
  await kill("q", name, ["W".repeat(400)]);
  const page = await open(t, "bridges", { vhost });
  await page.setViewportSize({ width: 360, height: 740 });
  const pages = ["overview", "queues", "queue", "exchanges", "scheduled", "subscriptions", "connections", "bridges"];
  for (const each of [...pages, "cluster"]) {
    await page.goto(`${setting("BROKER_HTTP_URL")}/${hashOf(each, { vhost, name })}`);
    await becomes(async () => (await title(page)).toLowerCase(), each === "queue" ? name.toLowerCase() : each);
    assert.equal(await page.evaluate(() => document.documentElement.scrollWidth), 360, each);
    assert.doesNotMatch(await page.locator("body").ariaSnapshot(), /- '?(button|link|\w+box|img)\b(?! ")/, each);
  }

  const background = () => page.evaluate(() => getComputedStyle(document.body).backgroundColor);
  const light = await background();
  await button(page, "Switch between light and dark").click();
  await page.reload();
  await page.locator(".heading").waitFor();
  assert.notEqual(await background(), light);
  await press(page, "?");
  await page.getByRole("dialog", { name: "Keyboard shortcuts" }).waitFor();
});
