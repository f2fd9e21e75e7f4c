// Headless Chromium against the QUIC port, through the example's page and adapter. Each test has a broker of its own,
// with no certificate configured.

import assert from "node:assert/strict";
import { mkdtemp, rm, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { after, before, describe, test } from "node:test";
import amqp from "amqplib";
import { eventually, launchChromium, openDashboard, openPage, setting, start } from "./support.js";

const LISTENERS = ["amqp", "stomp", "websocket", "http", "native", "quic"];

async function startBroker(t, toml = "", addresses = {}) {
  const folder = await mkdtemp(join(tmpdir(), "crossdock-webtransport-"));
  t.after(() => rm(folder, { recursive: true }));
  const config = join(folder, "crossdock.toml");
  await writeFile(config, `[store]\nkind = "memory"\n${toml}`);
  const flags = LISTENERS.map((name) => `--${name}=${addresses[name] ?? "127.0.0.1:0"}`);
  const program = start(t, setting("CROSSDOCK"), ["serve", "--config", config, ...flags]);
  await eventually(() => program.output.includes(" ready"));
  const listening = [...program.output.matchAll(/listener="(\w+)" address=(\S+)/g)];
  const at = Object.fromEntries(listening.map(([, name, address]) => [name, address]));
  return { program, at, url: `https://${at.quic}/stomp`, http: `http://${at.http}` };
}

/** It ends with its broker. */
async function openChannel(broker) {
  const connection = await amqp.connect(`amqp://${broker.at.amqp}`);
  connection.on("error", () => {});
  return connection.createConfirmChannel();
}

/** Runs in the page. Gives the status of a bare session, made with the hash if there is one. */
async function tryBareSession({ url, sha256 }) {
  const value = sha256 && Uint8Array.from(sha256.match(/../g), (pair) => Number.parseInt(pair, 16));
  const transport = new WebTransport(url, value && { serverCertificateHashes: [{ algorithm: "sha-256", value }] });
  transport.closed.catch(() => {});
  return transport.ready.then(
    () => "ready",
    (error) => error.name,
  );
}

const hashOf = async (broker) => (await (await fetch(`${broker.http}/webtransport`)).json()).sha256;

describe("WebTransport", { skip: setting("BROKER_KIND") !== "crossdock" && "only Crossdock has it" }, () => {
  let browser;
  before(async () => {
    browser = await launchChromium();
  });
  after(() => browser.close());

  const openBoard = (t, { url, http }) => openDashboard(t, browser, { url, http });
  const openBlankPage = (t) => openPage(t, browser, import.meta.dirname, "tab.html");
  const awaitStatus = (page, text) => page.getByRole("status").getByText(text).waitFor();

  test("a page answers an AMQP client, with large text and binary bodies intact both ways", async (t) => {
    const broker = await startBroker(t);
    const [page, channel] = [await openBoard(t, broker), await openChannel(broker)];
    await channel.assertQueue("asked");
    await channel.assertQueue("answered");
    // More than a stream's window, and sure to be cut inside a character.
    const text = "żółw 🐢\n".repeat(120_000);
    const bytes = Buffer.from(Array.from({ length: 70_000 }, (_, index) => (index * 7) % 256));
    channel.sendToQueue("asked", Buffer.from(text), { replyTo: "answered", contentType: "text/plain" });
    channel.sendToQueue("asked", bytes, { replyTo: "answered", headers: { note: "a:b\nż" } });

    await page.evaluate(
      async ({ url, http }) => {
        const { Client } = await import("@stomp/stompjs");
        const { WebTransportSocket, trustBrokerAt } = await import("./webtransport.js");
        const client = new Client({ webSocketFactory: () => new WebTransportSocket(url, trustBrokerAt(http)) });
        client.onConnect = () =>
          client.subscribe("/amq/queue/asked", (message) => {
            const { "reply-to": destination, "content-type": type, note } = message.headers;
            if (type === "text/plain") client.publish({ destination, body: message.body.toUpperCase() });
            else client.publish({ destination, binaryBody: message.binaryBody, headers: { note } });
          });
        client.activate();
        globalThis.client = client;
      },
      { url: broker.url, http: broker.http },
    );

    const get = () => eventually(() => channel.get("answered", { noAck: true }));
    const [first, second] = [await get(), await get()];
    assert(first.content.toString() === text.toUpperCase(), "the text has changed");
    assert.deepEqual([second.content, second.properties.headers.note], [bytes, "a:b\nż"]);

    await page.evaluate(() => globalThis.client.deactivate());
    await eventually(async () => (await channel.checkQueue("asked")).consumerCount === 0);
  });

  test("the example page shows markup as text, hears of a shutdown, and finds the restarted broker", async (t) => {
    const broker = await startBroker(t);
    const page = await openBoard(t, broker);
    await awaitStatus(page, "Live");
    const markup = '<img src="x" onerror="document.title = 1"><b>żółw</b>';
    (await openChannel(broker)).publish("amq.topic", "parcels.door", Buffer.from(markup));
    assert.equal(await page.locator("li .body").textContent(), markup);
    assert.equal(await page.locator("li img, li b").count(), 0);

    const oldHash = await hashOf(broker);
    broker.program.child.kill("SIGTERM");
    await awaitStatus(page, "Refused");
    assert.equal(await broker.program.status, 0);
    assert.doesNotMatch(broker.program.output, /cutting off/);

    assert.notEqual(await hashOf(await startBroker(t, "", broker.at)), oldHash);
    await awaitStatus(page, "Live");
  });

  test("a page that is slow to read gets the ERROR of a refused login, and then a clean close", async (t) => {
    const [broker, page] = [await startBroker(t), await openBlankPage(t)];
    const { answer, closed } = await page.evaluate(
      async ([url, hash]) => {
        const serverCertificateHashes = [{ algorithm: "sha-256", value: Uint8Array.from(hash) }];
        const transport = new WebTransport(url, { serverCertificateHashes });
        await transport.ready;
        const { readable, writable } = await transport.createBidirectionalStream();
        await writable.getWriter().write(new TextEncoder().encode("CONNECT\nlogin:guest\npasscode:mistyped\n\n\0"));
        await new Promise((resolve) => setTimeout(resolve, 1500));
        return { answer: await new Response(readable).text(), closed: await transport.closed };
      },
      [broker.url, [...Buffer.from(await hashOf(broker), "hex")]],
    );

    assert.match(answer, /^ERROR\n.*(login|password).*\0/is);
    assert.equal(closed.closeCode, 0);
  });

  test("the example page says so when its login is refused", async (t) => {
    const broker = await startBroker(t);
    const page = await openBoard(t, { ...broker, url: broker.url.replace("//", "//guest:mistyped@") });
    await awaitStatus(page, "Refused");
    assert.doesNotMatch(await page.locator("body").innerText(), /mistyped/);
  });

  test("a page whose origin is not listed is refused, even with the hash", async (t) => {
    const broker = await startBroker(t, '[web]\nallowed-origins = ["https://shop.example"]');
    const page = await openBlankPage(t);
    const outcome = await page.evaluate(tryBareSession, { url: broker.url, sha256: await hashOf(broker) });
    assert.equal(outcome, "WebTransportError");
    await eventually(() => /the origin \S+127\.0\.0\.1\S+ is not in `web.allowed-origins`/.test(broker.program.output));
  });

  test("a session needs the right path and the hash", async (t) => {
    const [broker, page] = [await startBroker(t), await openBlankPage(t)];
    const [url, sha256] = [broker.url, await hashOf(broker)];
    assert.equal(await page.evaluate(tryBareSession, { url, sha256 }), "ready");
    assert.equal(await page.evaluate(tryBareSession, { url: `${url}/more`, sha256 }), "WebTransportError");
    assert.equal(await page.evaluate(tryBareSession, { url }), "WebTransportError");
  });
});
