// A worker whose handlers keep the event loop busy slows down, and keeps its holds.
import assert from "node:assert/strict";
import { test } from "node:test";
import { setImmediate as turn } from "node:timers/promises";
import { memory, share } from "leasekit";
import { consume, eachRecord, eachShard } from "leasekit/kinesis";
import { memoryStream } from "leasekit/testing";
import { compute } from "../support/clock.js";
import { sleep } from "../support/wait.js";

const SHARDS = 24;
/** One round of handlers takes longer than the lease duration. */
const WORK_MS = 500;
const ROUNDS = 4;

// Timers must follow the clocks that `compute` moves.
globalThis.setTimeout = (callback, ms) => {
  const dueAt = performance.now() + ms;
  const timer = setInterval(() => {
    if (performance.now() < dueAt) return;
    clearInterval(timer);
    callback();
  }, 1);
  return timer;
};

/** A store whose calls take several turns of the event loop, as those of a real driver do. */
function distant() {
  const rows = memory();
  const afar = (method) => async (argument) => {
    for (let count = 0; count < 4; count++) await turn();
    const result = await rows[method](argument);
    await sleep(2);
    return result;
  };
  return { scan: afar("scan"), get: afar("get"), write: afar("write") };
}

/** Runs a worker until it has done `ROUNDS` of work for each key, and stops it while the others wait their turn. */
async function keepsItsHolds(start, pieces = 1) {
  const [stop, events, done] = [new AbortController(), [], new Map()];
  const work = (key) => {
    compute(WORK_MS / pieces);
    done.set(key, (done.get(key) ?? 0) + 1);
    if (done.size === SHARDS && Math.min(...done.values()) >= ROUNDS * pieces) stop.abort();
  };
  const onEvent = (event) => {
    events.push(event);
    if (event.kind === "lost") stop.abort();
  };
  await start({ hurrySignal: stop.signal, onEvent, logger: { warn() {} } }, work);
  const complaints = events.filter(({ level }) => level === "warn");
  assert.deepEqual(
    [...new Set(complaints.map(({ message }) => message))],
    ["this process is too busy to keep up, so its work waits: add workers or CPU"],
  );
  assert.equal(events.filter(({ kind }) => kind === "acquired").length, SHARDS);
}

function consuming(handlerOf, maxRecords = 1) {
  const stream = memoryStream({ shards: SHARDS });
  for (let n = 0; n < 40 * SHARDS * maxRecords; n++) stream.put(`key-${n}`, "data");
  return (options, work) =>
    consume(distant(), { ...options, client: stream.client, stream: "s", maxRecords }, handlerOf(work));
}

test("handlers of batches", () => keepsItsHolds(consuming((work) => (batch) => work(batch.shard))));

test("handlers that compute after a wait", () =>
  keepsItsHolds(consuming((work) => (batch) => sleep(5).then(() => work(batch.shard)))));

test("handlers of records", () =>
  keepsItsHolds(
    consuming((work) => eachRecord((_, batch) => work(batch.shard)), 10),
    10,
  ));

test("handlers of shards", () =>
  keepsItsHolds(
    consuming((work) =>
      eachShard(async (shard) => {
        for await (const batch of shard) if (!batch.last) work(shard.shard);
      }),
    ),
  ));

test("handlers of keys that compute between checkpoints", () =>
  keepsItsHolds((options, work) => {
    const keys = Array.from({ length: SHARDS }, (_, n) => `k${n}`);
    return share(distant(), { ...options, keys }, async (lease) => {
      for (let page = 1; !lease.signal.aborted; page++) {
        work(lease.key);
        await lease.checkpoint(String(page));
      }
    });
  }));
