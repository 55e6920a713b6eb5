// Sets a cart to expire. Running it again for the same cart moves the deadline.

import { change, client, toDate, toDuration } from "./timerd.js";

const [cart, seconds] = process.argv.slice(2).map(Number);
if (!Number.isInteger(cart) || !Number.isFinite(seconds)) {
  console.error("usage: node producer.js CART_NUMBER SECONDS");
  process.exit(2);
}

try {
  const { id, deadline, outcome } = await change("Schedule", {
    id: `cart-${cart}`,
    callback: "carts",
    delay: toDuration(seconds),
    payload: Buffer.from(JSON.stringify({ cart })),
    ifExists: "IF_EXISTS_REPLACE",
  });
  console.log(`${id} is due at ${toDate(deadline).toISOString()} (${outcome})`);
} catch (error) {
  console.error(error.message);
  process.exitCode = 1;
}
client.close();
