// The programs in examples/, run as their README says. They have one queue between them, so each test empties it.

import assert from "node:assert/strict";
import { test } from "node:test";
import { eventually, launchChromium, openChannel, openDashboard, setting, start } from "./support.js";

const QUEUE = "parcels";
const url = setting("BROKER_AMQP_URL");

async function emptyQueue(t) {
  const channel = await openChannel(t);
  await channel.deleteQueue(QUEUE);
  await channel.assertQueue(QUEUE, { durable: true });
  return channel;
}

const startWorker = (t, target = url) => start(t, setting("PYTHON"), [setting("WORKER"), "--url", target]);
const startProducer = (t, ...args) => start(t, process.execPath, [setting("PRODUCER"), ...args]);

async function produce(t, count) {
  const producer = startProducer(t, "--url", url, "--count", String(count));
  assert.equal(await producer.status, 0, producer.output);
}

const sorted = (worker) => [...worker.output.matchAll(/^Parcel (\d+) /gm)].map(([, id]) => Number(id));

test("parcels from the producer pass through the worker and appear on the page", async (t) => {
  await emptyQueue(t);
  const browser = await launchChromium();
  const page = await openDashboard(t, browser).finally(() => t.after(() => browser.close()));
  await page.getByRole("status").getByText("Live").waitFor();
  startWorker(t);
  await produce(t, 3);

  await page.getByRole("listitem").nth(2).waitFor();
  const rows = await page.locator("li .body").allTextContents();
  assert.deepEqual(
    rows.map((row) => row.match(/^Parcel (\d+) .* door \d$/)?.[1]),
    ["3", "2", "1"],
  );
});

test("the producer's parcels are persistent, and queued by the time it exits", async (t) => {
  const channel = await emptyQueue(t);
  await produce(t, 250);
  assert.equal((await channel.checkQueue(QUEUE)).messageCount, 250);
  const { properties, content } = await channel.get(QUEUE, { noAck: true });
  assert.deepEqual([properties.deliveryMode, JSON.parse(content).id], [2, 1]);
});

test("a worker that is told to stop neither loses a parcel nor leaves one to be sorted twice", async (t) => {
  const channel = await emptyQueue(t);
  await produce(t, 50);
  const worker = startWorker(t);
  await eventually(() => sorted(worker).length > 0);
  worker.child.kill("SIGTERM");
  assert.equal(await worker.status, 0, worker.output);

  const done = sorted(worker);
  assert(done.length < 50, "it worked through the whole queue first");
  await eventually(async () => (await channel.checkQueue(QUEUE)).messageCount === 50 - done.length);
  const left = [];
  while (left.length < 50 - done.length) left.push(JSON.parse((await channel.get(QUEUE, { noAck: true })).content).id);
  assert.deepEqual(
    [...done, ...left].sort((a, b) => a - b),
    Array.from({ length: 50 }, (_, index) => index + 1),
  );
});

test("the worker rejects a message that is no parcel, and carries on", async (t) => {
  const channel = await emptyQueue(t);
  for (const body of ["not JSON", "[]", '{"id": 9, "city": 4}']) channel.sendToQueue(QUEUE, Buffer.from(body));
  await channel.waitForConfirms();
  await produce(t, 1);
  const worker = startWorker(t);
  await eventually(() => sorted(worker).length > 0);
  worker.child.kill("SIGINT");

  assert.equal(await worker.status, 0, worker.output);
  // Two of its threads print at the start, so a line may begin inside another.
  assert.deepEqual([worker.output.match(/Rejected a message/g)?.length, sorted(worker)], [3, [1]]);
  assert.equal(await channel.get(QUEUE), false);
});

test("the worker fails when its queue is deleted, instead of waiting for ever", async (t) => {
  const channel = await emptyQueue(t);
  const worker = startWorker(t);
  await eventually(() => worker.output.includes("Waiting"));
  await channel.deleteQueue(QUEUE);
  assert.equal(await worker.status, 1);
  assert.match(worker.output, /cancelled/);
});

test("a refused login ends the producer and the worker with its cause", async (t) => {
  const mistyped = url.replace(":guest@", ":mistyped@");
  for (const program of [startProducer(t, "--url", mistyped), startWorker(t, mistyped)]) {
    assert.equal(await program.status, 1);
    assert.match(program.output, /ACCESS.REFUSED/);
    assert.doesNotMatch(program.output, /Traceback|^\s+at /m);
  }
});
