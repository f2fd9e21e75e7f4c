// What the console's tests set up. Each has a virtual host and a tab of its own.

import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { mkdtemp, rm, writeFile } from "node:fs/promises";
import { connect, createServer } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import amqp from "amqplib";
import { eventually, setting, start } from "./support.js";

/** @import { AddressInfo } from "node:net" */
/** @import { TestContext } from "node:test" */
/** @import { Browser, Page } from "playwright-core" */

/** Were it ever taken for markup, it would make a <marquee>, which the console has none of. */
export const MARKUP = `<marquee onstart="alert(1)">'&amp;`;

const HTTP = setting("BROKER_HTTP_URL");
/** How far above AMQP's port `../peer` puts the others. */
const [STOMP, NATIVE] = [1, 4];

/**
 * @param {string} method
 * @param {string[]} segments
 * @param {object} [body]
 */
export async function api(method, segments, body) {
  const headers = { authorization: `Basic ${btoa("guest:guest")}`, "content-type": "application/json" };
  const url = [HTTP, ...segments.map(encodeURIComponent)].join("/");
  const response = await fetch(url, { method, headers, body: JSON.stringify(body) });
  const text = await response.text();
  assert(response.ok, `${method} ${url}: ${response.status} ${text}`);
  return text && JSON.parse(text);
}

/**
 * A virtual host with an awkward name, and a confirming channel to it.
 * @param {TestContext} t
 */
export async function newHost(t) {
  const vhost = `${randomUUID().slice(0, 8)}/%2F#${MARKUP}`;
  await api("PUT", ["api", "vhosts", vhost], {});
  const url = setting("BROKER_AMQP_URL").replace(/%2F$/, encodeURIComponent(vhost));
  const connection = await amqp.connect(url, { clientProperties: { connection_name: `amqp ${MARKUP}` } });
  t.after(async () => {
    await connection.close();
    await api("DELETE", ["api", "vhosts", vhost]);
  });
  const channel = await connection.createConfirmChannel();

  /**
   * Makes the queue if it is missing.
   * @param {string} queue
   * @param {(string | Buffer)[]} bodies
   * @param {(index: number) => amqp.Options.Publish} [options]
   * @param {Record<string, unknown>} [queueArguments]
   */
  async function fill(queue, bodies, options = () => ({}), queueArguments = {}) {
    await channel.assertQueue(queue, { arguments: queueArguments });
    for (const [index, body] of bodies.entries()) channel.sendToQueue(queue, Buffer.from(body), options(index));
    await channel.waitForConfirms();
  }

  /** @param {string} queue */
  async function depth(queue) {
    return (await channel.checkQueue(queue)).messageCount;
  }

  return {
    vhost,
    channel,
    fill,
    depth,
    /**
     * Has messages rejected in one queue, and so dead-lettered to another.
     * @param {string} queue
     * @param {string} deadLetterQueue
     * @param {string[]} bodies
     */
    async kill(queue, deadLetterQueue, bodies) {
      await channel.assertQueue(deadLetterQueue);
      const expected = (await depth(deadLetterQueue)) + bodies.length;
      await fill(queue, bodies, undefined, { "x-dead-letter-queue": deadLetterQueue });
      for (const _ of bodies) channel.reject(await eventually(() => channel.get(queue)).then(present), false);
      await eventually(async () => (await depth(deadLetterQueue)) === expected);
    },
    /** @param {string} queue */
    async drain(queue) {
      const bodies = [];
      for (;;) {
        const message = await channel.get(queue, { noAck: true });
        if (!message) return bodies;
        bodies.push(message.content.toString());
      }
    },
  };
}

/**
 * @template T
 * @param {T | false} value
 */
function present(value) {
  assert(value);
  return value;
}

/**
 * A tab at the login. The test fails if the page throws, breaks its security policy, calls another origin, or takes
 * text for markup.
 * @param {TestContext} t
 * @param {Browser} browser
 * @param {string} [hash]
 */
export async function openTab(t, browser, hash = "", origin = HTTP) {
  const page = await browser.newPage({ viewport: { width: 1360, height: 900 } });
  page.setDefaultTimeout(15_000);
  /** @type {string[]} */
  const faults = [];
  page.on("pageerror", (error) => faults.push(String(error.stack)));
  page.on("request", (request) => request.url().startsWith(`${origin}/`) || faults.push(request.url()));
  page.on("console", (message) => {
    // Chromium logs every refused request, and some tests mean to cause one.
    if (message.type() === "error" && !message.text().startsWith("Failed to load")) faults.push(message.text());
  });
  t.after(async () => {
    if (await page.locator("marquee").count()) faults.push("text became markup");
    await page.close();
    assert.deepEqual(faults, []);
  });
  await page.goto(`${origin}/${hash}`);
  return page;
}

/** @param {Page} page */
export async function logIn(page, user = "guest", password = "guest") {
  await page.getByLabel("User").fill(user);
  await page.getByLabel("Password").fill(password);
  await page.keyboard.press("Enter");
}

/**
 * @param {TestContext} t
 * @param {number} portOffset
 */
function openSocket(t, portOffset) {
  const socket = connect(Number(new URL(setting("BROKER_AMQP_URL")).port) + portOffset, "127.0.0.1");
  const peer = { socket, received: "" };
  socket.on("data", (data) => {
    peer.received += data;
  });
  // The broker may be the one to hang up.
  socket.on("error", () => {});
  t.after(() => socket.destroy());
  return peer;
}

/**
 * Connects over STOMP, and makes a durable subscription.
 * @param {TestContext} t
 * @param {{ vhost: string, clientId: string, name: string, topic: string }} subscription
 */
export async function subscribeDurably(t, { vhost, clientId, name, topic }) {
  const peer = openSocket(t, STOMP);
  peer.socket.write(`CONNECT\naccept-version:1.2\nhost:${vhost}\nclient-id:${clientId}\n\n\0`);
  peer.socket.write(`SUBSCRIBE\nid:1\ndestination:/topic/${topic}\ndurable-subscription-name:${name}\nreceipt:1\n\n\0`);
  await eventually(() => peer.received.includes("RECEIPT"));
  return peer.socket;
}

/**
 * Leaves an XA branch prepared, with one send whose body is the branch's name. No JavaScript client has XA, so these
 * are the records of docs/native-protocol.md. Every length here fits one byte.
 * @param {TestContext} t
 * @param {{ vhost: string, queue: string, name: string }} branch
 */
export async function prepareBranch(t, { vhost, queue, name }) {
  /** @param {string} text */
  const sized = (text) => [Buffer.byteLength(text), ...Buffer.from(text)];
  /** @type {(kind: number, fields: number[], body?: Buffer) => number[]} */
  const record = (kind, fields, body = Buffer.of()) => [kind, fields.length, body.length, ...fields, ...body];
  const peer = openSocket(t, NATIVE);
  /** @type {(session: number, bytes: number[]) => void} */
  const send = (session, bytes) => void peer.socket.write(Buffer.of(bytes.length, 0, 0, 0, session, 0, 0, 0, ...bytes));
  const xid = [1, 0, 0, 0, ...sized(name), ...sized("b1")];

  send(0, record(0, [...Buffer.from("crossdock"), 1, 1, 0, 0])); // Hello
  send(0, record(2, [1, 0])); // LogIn
  send(0, record(4, [2, 0, ...sized(vhost)])); // Attach
  send(1, record(6, [1, 0])); // Open
  send(1, record(20, [2, 0, 0, ...xid, 1])); // Start
  send(1, record(10, [3, 2, 1, 3, 0, ...sized(queue), 0], Buffer.from(name))); // Send
  send(1, record(20, [4, 1, 0, ...xid])); // End
  send(1, record(20, [5, 2, ...xid])); // Prepare
  const listed = async () => JSON.stringify(await api("GET", ["v1", "vhosts", vhost, "branches"]));
  await eventually(async () => (await listed()).includes(name));
}

/**
 * A second broker, for what only a configuration file can set up.
 * @param {TestContext} t
 * @param {string} configuration
 */
export async function startBroker(t, configuration) {
  const folder = await mkdtemp(join(tmpdir(), "crossdock-console-"));
  t.after(() => rm(folder, { recursive: true }));
  const file = join(folder, "crossdock.toml");
  await writeFile(file, `[store]\nkind = "memory"\n${configuration}`);
  const off = ["amqp", "stomp", "websocket", "native", "quic"].flatMap((listener) => [`--${listener}`, "off"]);
  const broker = start(t, setting("CROSSDOCK"), ["serve", "--config", file, "--http", "127.0.0.1:0", ...off]);
  const address = await eventually(() => broker.output.match(/listening.*?(127\.0\.0\.1:\d+)/i)?.[1]);
  return { origin: `http://${address}`, child: broker.child };
}

/** @param {number} count */
async function freeAddresses(count) {
  const servers = Array.from({ length: count }, () => createServer().listen(0, "127.0.0.1"));
  await Promise.all(servers.map((server) => once(server, "listening")));
  const addresses = servers.map((server) => `127.0.0.1:${/** @type {AddressInfo} */ (server.address()).port}`);
  await Promise.all(servers.map((server) => once(server.close(), "close")));
  return addresses;
}

/**
 * A cluster of its own, once every node serves.
 * @param {TestContext} t
 * @param {string[]} names
 */
export async function startCluster(t, names) {
  const folder = await mkdtemp(join(tmpdir(), "crossdock-console-"));
  const addresses = await freeAddresses(2 * names.length);
  const secret = randomUUID();
  const members = names.map((name, index) => `${name} = "${addresses[index]}"`).join(", ");
  const off = ["amqp", "stomp", "websocket", "quic"].flatMap((listener) => [`--${listener}`, "off"]);
  const nodes = [];
  for (const [index, name] of names.entries()) {
    const [address, http, file] = [addresses[index], addresses[names.length + index], join(folder, `${name}.toml`)];
    await writeFile(file, `[cluster]\nnode = "${name}"\nsecret = "${secret}"\nmembers = { ${members} }\n`);
    const flags = ["--config", file, "--data-dir", join(folder, name), "--native", address, "--http", http, ...off];
    const { child } = start(t, setting("CROSSDOCK"), ["serve", ...flags]);
    nodes.push({ name, address, origin: `http://${http}`, child });
  }
  // Hooks run in the order of their adding, so the nodes have ended by then.
  t.after(() => rm(folder, { recursive: true }));
  for (const { origin } of nodes) await eventually(async () => (await fetch(`${origin}/health`).catch(() => null))?.ok);
  return nodes;
}
