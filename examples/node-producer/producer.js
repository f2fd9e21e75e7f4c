// Puts parcels on a durable queue, and succeeds only once the broker has confirmed every one.
//
//   node producer.js [--count 20] [--url amqp://user:password@host:port]

import { parseArgs } from "node:util";
import amqp from "amqplib";

const QUEUE = "parcels";
const CITIES = ["Rotterdam", "Gdańsk", "Singapore", "Valparaíso", "Mombasa", "Halifax", "Busan"];
// Confirms are awaited a batch at a time: one disk sync can then cover many parcels, and memory stays bounded.
const BATCH = 100;

/**
 * @param {string} url
 * @param {number} count
 */
async function sendParcels(url, count) {
  const connection = await amqp.connect(url);
  connection.on("error", fail);
  const channel = await connection.createConfirmChannel();
  await channel.assertQueue(QUEUE, { durable: true });

  for (let id = 1; id <= count; id++) {
    const parcel = { id, city: CITIES[id % CITIES.length] };
    const body = Buffer.from(JSON.stringify(parcel));
    channel.sendToQueue(QUEUE, body, { persistent: true, contentType: "application/json" });
    if (id % BATCH === 0 || id === count) await channel.waitForConfirms();
  }
  await connection.close();
}

/** @param {unknown} problem */
function fail(problem) {
  console.error(`Cannot send the parcels: ${problem}`);
  process.exit(1);
}

try {
  const { values } = parseArgs({
    options: {
      count: { type: "string", default: "20" },
      url: { type: "string", default: process.env.AMQP_URL ?? "amqp://guest:guest@127.0.0.1:5672" },
    },
  });
  const count = Number(values.count);
  if (!Number.isSafeInteger(count) || count < 1) throw new RangeError("--count must be a whole number from 1 up");
  await sendParcels(values.url, count);
  console.log(`Parcels confirmed by the broker: ${count}`);
} catch (problem) {
  fail(problem);
}
