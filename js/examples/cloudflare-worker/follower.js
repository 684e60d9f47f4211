// A worker that takes what the planner says.
//
//   PLAN_URL=https://… PLAN_TOKEN=… node follower.js
import { randomUUID } from "node:crypto";
import { hostname } from "node:os";
import { setTimeout as sleep } from "node:timers/promises";
import { DynamoDBClient, UpdateItemCommand } from "@aws-sdk/client-dynamodb";
import { claim } from "leasekit/plan";

const worker = `${hostname()}#${randomUUID()}`;
const client = new DynamoDBClient();
const send = ({ body }) =>
  client.send(new UpdateItemCommand(JSON.parse(body)), { abortSignal: AbortSignal.timeout(5000) });
/** The keys that I hold or am claiming, and those of them that are no longer listed. */
const held = new Set();
let unlisted = [];

async function follow(take) {
  const hold = await claim(take, send);
  while (hold && !hold.wanted && !unlisted.includes(hold.key)) {
    // Your work goes here. Resume from hold.cursor, fence it with hold.token, and call hold.checkpoint.
    if (hold.held) console.log(`working on ${hold.key} with token ${hold.token}`);
    await sleep(take.validMs / 3);
    await hold.renew();
  }
  await hold?.release();
}

for (;;) {
  try {
    const response = await fetch(process.env.PLAN_URL, {
      method: "POST",
      headers: { authorization: `Bearer ${process.env.PLAN_TOKEN}` },
      body: JSON.stringify({ worker, held: [...held] }),
      signal: AbortSignal.timeout(30_000),
    });
    if (!response.ok) throw new Error(await response.text());
    const { takes, waiting, askAgainMs } = await response.json();
    unlisted = waiting.filter(({ reason }) => reason === "unlisted").map(({ key }) => key);
    for (const take of takes.filter(({ key }) => !held.has(key))) {
      held.add(take.key);
      follow(take)
        .catch((error) => console.error(`gave up ${take.key}: ${error.message}`))
        .finally(() => held.delete(take.key));
    }
    await sleep(askAgainMs);
  } catch (error) {
    console.error(`no plan: ${error.message}`);
    await sleep(1000);
  }
}
