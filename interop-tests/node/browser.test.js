// @stomp/stompjs in headless Chromium, against the broker's WebSocket port, and by the import below its QUIC port.

import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import { after, test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { eventually, launchChromium, openChannel, openDashboard, openPage, setting } from "./support.js";
import "./webtransport.test.js";

const browser = await launchChromium();
after(() => browser.close());

/** A connected tab. `call` runs a method of tab.js in it. */
async function openTab(t, config = {}) {
  const page = await openPage(t, browser, import.meta.dirname, "tab.html");
  const call = (method, ...args) => page.evaluate(([name, rest]) => globalThis.tab[name](...rest), [method, args]);
  const connected = await call("connect", {
    brokerURL: setting("BROKER_WS_URL"),
    connectHeaders: { login: "guest", passcode: "guest" },
    ...config,
  });
  let received = 0;
  const receive = async () => {
    const index = received++;
    return { index, ...(await eventually(() => call("message", index))) };
  };
  return { page, call, connected, receive };
}

async function newQueue(t) {
  const channel = await openChannel(t);
  const { queue } = await channel.assertQueue(randomUUID(), { durable: true });
  const get = () => eventually(() => channel.get(queue, { noAck: true }));
  return { channel, queue, get, destination: `/queue/${queue}` };
}

test("text and headers go from one tab to another as a text WebSocket message", async (t) => {
  const [sender, receiver] = [await openTab(t), await openTab(t)];
  const topic = `/topic/${randomUUID()}`;
  await receiver.call("subscribe", topic);
  await sender.call("send", topic, "żółw 🐢\n\nsecond paragraph", { note: "a:b\nc\\d" });

  const { text, headers } = await receiver.receive();
  assert.deepEqual([text, headers.note, headers.destination], ["żółw 🐢\n\nsecond paragraph", "a:b\nc\\d", topic]);
  assert.equal(receiver.connected.version, "1.2");
  assert(!(await receiver.call("state")).wire.includes("binary"));
});

const skip = setting("BROKER_KIND") === "rabbitmq" && "RabbitMQ sends it as text, so the browser hangs up";
test("a body that is not UTF-8 arrives intact as a binary WebSocket message", { skip }, async (t) => {
  const { channel, queue, destination } = await newQueue(t);
  const tab = await openTab(t);
  const bytes = Array.from({ length: 1024 }, (_, index) => index % 256);
  await tab.call("subscribe", destination);

  await tab.call("send", destination, bytes);
  assert.deepEqual((await tab.receive()).bytes, bytes);
  channel.sendToQueue(queue, Buffer.from(bytes));
  assert.deepEqual((await tab.receive()).bytes, bytes);

  const { wire, connected } = await tab.call("state");
  assert.equal(wire.filter((kind) => kind === "binary").length, 2);
  assert(connected);
});

test("a binary body from a tab reaches an AMQP client intact", async (t) => {
  const { get, destination } = await newQueue(t);
  const bytes = Array.from({ length: 70_000 }, (_, index) => (index * 7) % 256);
  await (await openTab(t)).call("send", destination, bytes);
  assert.deepEqual((await get()).content, Buffer.from(bytes));
});

test("a nacked message comes again, and an acked one does not", async (t) => {
  const { channel, queue, destination } = await newQueue(t);
  const tab = await openTab(t);
  await tab.call("subscribe", destination, { ack: "client-individual" });
  await tab.call("send", destination, "job");

  await tab.call("settle", "nack", (await tab.receive()).index);
  const again = await tab.receive();
  assert.deepEqual([again.text, again.headers.redelivered], ["job", "true"]);
  await tab.call("settle", "ack", again.index);
  await tab.call("disconnect");

  await eventually(async () => (await channel.checkQueue(queue)).consumerCount === 0);
  assert.equal(await channel.get(queue), false);
});

test("closing a tab gives back the message that it held", async (t) => {
  const { get, destination } = await newQueue(t);
  const tab = await openTab(t);
  await tab.call("subscribe", destination, { ack: "client-individual" });
  await tab.call("send", destination, "job");
  await tab.receive();
  await tab.page.close();

  const { content, fields } = await get();
  assert.deepEqual([content.toString(), fields.redelivered], ["job", true]);
});

test("heart-beats keep an idle connection open in both directions", async (t) => {
  const tab = await openTab(t, { heartbeatIncoming: 3000, heartbeatOutgoing: 3000 });
  assert.match(tab.connected["heart-beat"], /^[1-9]\d*,[1-9]\d*$/);
  const interval = Math.max(1000, ...tab.connected["heart-beat"].split(",").map(Number));
  // Longer than either side waits before it gives the other up.
  await sleep(4.5 * interval);

  const { connected, wire, errors } = await tab.call("state");
  assert.deepEqual({ connected, errors }, { connected: true, errors: [] });
  assert(wire.filter((kind) => kind === "heart-beat").length >= 3, `the broker sent: ${wire}`);
});

test("one tab answers another through a temporary queue", async (t) => {
  const [caller, server] = [await openTab(t), await openTab(t)];
  const destination = `/queue/${randomUUID()}`;
  await server.call("subscribe", destination);
  await caller.call("send", destination, "ping", { "reply-to": "/temp-queue/answers", "correlation-id": "7" });

  const { headers } = await server.receive();
  await server.call("send", headers["reply-to"], "pong", { "correlation-id": headers["correlation-id"] });
  const reply = await caller.receive();
  assert.deepEqual([reply.text, reply.headers["correlation-id"]], ["pong", "7"]);
});

test("an AMQP client answers a tab, with properties and headers kept both ways", async (t) => {
  const { channel, get, destination } = await newQueue(t);
  const tab = await openTab(t);
  const asked = { "reply-to": "/temp-queue/answers", "correlation-id": "7", "content-type": "text/plain", tenant: "a" };
  await tab.call("send", destination, "ping", asked);

  const { content, properties } = await get();
  assert.deepEqual(
    [content.toString(), properties.contentType, properties.headers.tenant],
    ["ping", "text/plain", "a"],
  );
  const answer = {
    correlationId: properties.correlationId,
    contentType: "application/json",
    headers: { grams: 70_000 },
  };
  channel.sendToQueue(properties.replyTo, Buffer.from('"pong"'), answer);

  const { text, headers } = await tab.receive();
  assert.deepEqual(
    [text, headers["correlation-id"], headers["content-type"], headers.grams],
    ['"pong"', "7", "application/json", "70000"],
  );
});

test("the example page shows a live message, and markup in it stays text", async (t) => {
  const channel = await openChannel(t);
  const page = await openDashboard(t, browser);
  await page.getByRole("status").getByText("Live").waitFor();
  const markup = '<img src="x" onerror="document.title = 1"><b>bold</b>';
  channel.publish("amq.topic", "parcels.<i>door", Buffer.from(markup));

  const row = page.getByRole("listitem");
  assert.equal(await row.locator(".body").textContent(), markup);
  assert.equal(await row.locator(".topic").textContent(), "parcels.<i>door");
  assert.equal(await row.locator("img, b, i").count(), 0);
});

test("the example page says so when its login is refused", async (t) => {
  const page = await openDashboard(t, browser, { url: setting("BROKER_WS_URL").replace("//", "//guest:mistyped@") });
  await page.getByRole("status").getByText("Refused").waitFor();
  assert.doesNotMatch(await page.locator("body").innerText(), /mistyped/);
});
