// Expires carts as their timers fire. It outlives restarts of the daemon, and on Ctrl-C or
// SIGTERM finishes the events that it holds.

import { setTimeout as sleep } from "node:timers/promises";
import { change, client, isUnavailable, metadata } from "./timerd.js";

const CONCURRENCY = 16;

// An event can come twice, so real work should be safe to repeat, or remember event.id.
async function expireCart(event) {
  const { cart } = JSON.parse(event.payload);
  console.log(`cart ${cart} expired (attempt ${event.attempt})`);
}

async function handle(event) {
  const answer = { receipts: [event.receipt] };
  try {
    await expireCart(event);
  } catch (error) {
    console.error(`${event.timerId} failed: ${error.message}`);
    // A payload that is not JSON will be no better next time.
    answer.fail = { reason: error.message, permanent: error instanceof SyntaxError };
  }
  // Without its ack the event is sent again, so nothing is lost.
  await change("Ack", answer).catch((error) => console.error(`no ack: ${error.message}`));
}

const handling = new Set();
let subscriptionId = null;
let stopping = false;

async function listen() {
  // autoExtend: the daemon holds our events while this stream is alive, for up to an hour.
  const stream = client.Subscribe(
    { callbacks: ["carts"], maxInFlight: CONCURRENCY, autoExtend: true, readsAhead: true },
    metadata,
  );
  for await (const response of stream) {
    if (!subscriptionId) {
      subscriptionId = response.subscriptionId;
      console.log("listening");
      if (stopping) stop();
    }
    for (const event of response.events) {
      // The handlers of a lost stream run on, unknown to maxInFlight.
      while (handling.size >= CONCURRENCY) await Promise.race(handling);
      const work = handle(event).finally(() => handling.delete(work));
      handling.add(work);
    }
  }
}

function stop() {
  stopping = true;
  // The daemon sends no more, and ends the stream once every event is answered.
  if (subscriptionId)
    change("Drain", { subscriptionId }).catch((error) => console.error(error.message));
}

process.once("SIGINT", stop).once("SIGTERM", stop);
while (!stopping) {
  try {
    await listen();
    break; // drained, by stop() or by `timerd drain`
  } catch (error) {
    if (!isUnavailable(error)) {
      console.error(error.message);
      process.exitCode = 1;
      break;
    }
    if (subscriptionId) console.error("lost the daemon; trying again");
  }
  subscriptionId = null;
  if (!stopping) await sleep(250);
}
await Promise.all(handling);
client.close();
