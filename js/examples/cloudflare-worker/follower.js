// A worker that takes what the planner says, and keeps it by the rules in docs/plans.md.
//
//   PLAN_URL=https://… PLAN_TOKEN=… node follower.js
import { randomUUID } from "node:crypto";
import { hostname } from "node:os";
import { setTimeout as sleep } from "node:timers/promises";
import { DynamoDBClient, UpdateItemCommand } from "@aws-sdk/client-dynamodb";

const worker = `${hostname()}#${randomUUID()}`;
const client = new DynamoDBClient();
/** The keys that I hold or am claiming. */
const held = new Set();

/** Your work goes here. Check `isValid()` before each effect, and fence each with `token`. */
function work(key, token, isValid) {
  if (isValid()) console.log(`working on ${key} with token ${token}`);
}

/** Resolves with the row and, if the write was applied, a check of the hold that it gives. Rejects if unsure. */
async function send(input, validMs) {
  // The monotonic clock may stand still while the machine sleeps, and the wall clock may step back.
  const [monotonic, wall] = [performance.now(), Date.now()];
  const isValid = () => performance.now() - monotonic < validMs && Date.now() - wall < validMs;
  try {
    const { Attributes } = await client.send(new UpdateItemCommand(input), { abortSignal: AbortSignal.timeout(5000) });
    return { row: Attributes, isValid };
  } catch (error) {
    if (error.name !== "ConditionalCheckFailedException") throw error;
    return { row: error.Item };
  }
}

/** Advances the counter if the row is unchanged. In a handoff that is a yield, and otherwise a renewal. */
function advance({ TableName, Key }, { leaseCounter, leaseOwner, checkpointOwner }) {
  const asked = checkpointOwner ? "checkpointOwner = :me" : "attribute_not_exists(checkpointOwner)";
  return {
    TableName,
    Key,
    ConditionExpression: `leaseCounter = :counter AND leaseOwner = :owner AND ${asked}`,
    UpdateExpression: `SET leaseCounter = :next, leasekitCounter = :next${checkpointOwner ? " REMOVE checkpointOwner" : ""}`,
    ExpressionAttributeValues: {
      ":counter": leaseCounter,
      ":next": { N: String(BigInt(leaseCounter.N) + 1n) },
      ":owner": leaseOwner,
      ...(checkpointOwner && { ":me": checkpointOwner }),
    },
    ReturnValues: "ALL_NEW",
    ReturnValuesOnConditionCheckFailure: "ALL_OLD",
  };
}

async function follow({ key, token, call, validMs, workAfterMs, runnable }) {
  const write = JSON.parse(call.body);
  let last = await send(write, validMs);
  if (!token) return;
  const workAt = performance.now() + workAfterMs;
  while (last.isValid?.()) {
    const { row, isValid } = last;
    if (runnable && performance.now() >= workAt) work(key, BigInt(token), isValid);
    await sleep(validMs / 3);
    if (!isValid()) return;
    last = await send(advance(write, row), validMs);
    // An ended hold never resumes.
    if (last.isValid && !isValid()) return;
  }
  // The work has stopped, so a peer that asked for the lease can have it.
  if (last.row?.checkpointOwner?.S === worker && performance.now() >= workAt) await send(advance(write, last.row), 0);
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
    const { takes, askAgainMs } = await response.json();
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
