// What the tests in this folder have in common. `../run` starts the broker and sets these variables:
//
//   BROKER_KIND, BROKER_AMQP_URL, BROKER_WS_URL   the broker under test
//   BROKER_HTTP_URL                               its management port
//   CROSSDOCK, CHROMIUM, PYTHON                   executables
//   PRODUCER, WORKER, DASHBOARD                   the examples, with their dependencies installed

import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import amqp from "amqplib";
import { chromium } from "playwright-core";

/** @import { TestContext } from "node:test" */
/** @import { Browser, Page } from "playwright-core" */

const PATIENCE_MS = 15_000;

/** @param {string} name */
export function setting(name) {
  const value = process.env[name];
  assert(value, `$${name} is not set: run these tests through interop-tests/run`);
  return value;
}

/**
 * Polls until `probe` returns something truthy, and returns that.
 * @template T
 * @param {() => T | Promise<T>} probe
 */
export async function eventually(probe) {
  const deadline = Date.now() + PATIENCE_MS;
  for (;;) {
    const result = await probe();
    if (result) return result;
    assert(Date.now() < deadline, `still ${result} after ${PATIENCE_MS} ms: ${probe}`);
    await sleep(20);
  }
}

/**
 * A confirming channel on a connection that ends with the test.
 * @param {TestContext} t
 */
export async function openChannel(t) {
  const connection = await amqp.connect(setting("BROKER_AMQP_URL"));
  t.after(() => connection.close());
  return connection.createConfirmChannel();
}

/**
 * Starts a program that ends with the test at the latest. `output` grows as it writes.
 * @param {TestContext} t
 * @param {string} program
 * @param {string[]} args
 */
export function start(t, program, args) {
  const child = spawn(program, args, { stdio: ["ignore", "pipe", "pipe"] });
  const started = { child, output: "", status: once(child, "close").then(([code, signal]) => code ?? signal) };
  for (const stream of [child.stdout, child.stderr]) {
    stream.setEncoding("utf8").on("data", (text) => {
      started.output += text;
    });
  }
  t.after(() => {
    child.kill("SIGKILL");
    return started.status;
  });
  return started;
}

export function launchChromium() {
  return chromium.launch({
    executablePath: setting("CHROMIUM"),
    // The browser's own services would otherwise look up hosts beyond loopback.
    args: ["--disable-gpu", "--disable-quic", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"],
  });
}

/**
 * Serves a folder on loopback and opens `path` in it. An uncaught error in the page fails the test.
 * @param {TestContext} t
 * @param {Browser} browser
 * @param {string} folder
 * @param {string} path
 * @returns {Promise<Page>}
 */
export async function openPage(t, browser, folder, path) {
  const server = start(t, setting("PYTHON"), ["-u", "-m", "http.server", "--bind", "127.0.0.1", "-d", folder, "0"]);
  const port = await eventually(() => server.output.match(/port (\d+) /)?.[1]);
  const page = await browser.newPage();
  page.setDefaultTimeout(PATIENCE_MS);
  page.on("pageerror", (error) => assert.fail(error));
  t.after(() => page.close());
  await page.goto(`http://127.0.0.1:${port}/${path}`);
  return page;
}

/**
 * The example page, pointed at the broker under test.
 * @param {TestContext} t
 * @param {Browser} browser
 * @param {Record<string, string>} query
 */
export function openDashboard(t, browser, query = {}) {
  const search = new URLSearchParams({ url: setting("BROKER_WS_URL"), ...query });
  return openPage(t, browser, setting("DASHBOARD"), `?${search}`);
}
