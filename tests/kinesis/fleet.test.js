import assert from "node:assert/strict";
import { after, test } from "node:test";
import { startDynoxide, tableName } from "../support/dynoxide.js";
import { Fleet } from "./fleet.js";
import { startKinesis } from "./streams.js";

const dynamo = await startDynoxide();
after(() => dynamo.stop());

/** 100,000 records flow through four splits and three merges, while workers come and `end` makes them go. */
async function flow(t, { heartbeats, ...options }, end) {
  const kinesis = await startKinesis({ faultRate: 0.05, ...options });
  t.after(() => kinesis.stop());
  const stream = await kinesis.createStream(4);
  const fleet = new Fleet(t, { dynamo, stream, table: tableName(), durationMs: options.durationMs, heartbeats });
  const workers = [];
  const join = async (kind) => workers.push(await fleet.join(kind));
  const leave = () => end(workers.shift(), workers.length);
  const isLong = (row) => row.leasekitDurationMs?.N === "86400000";
  const longRows = () => fleet.until("long rows", async () => (await fleet.rows()).some(isLong));
  const stages = [
    [() => join("rust"), () => heartbeats && longRows()],
    [() => join("node"), () => stream.split(0)],
    [() => join("rust"), () => stream.merge(2)],
    [leave, () => stream.split(1)],
    [() => join("node"), () => stream.merge(0)],
    [leave, () => stream.split(3)],
    [leave, () => stream.merge(1)],
    [() => join("rust"), () => stream.split(0)],
    [leave, () => {}],
    [() => join("node"), () => {}],
  ];
  for (const [changeFleet, reshard] of stages) {
    await stream.produce(5000);
    await Promise.all([
      changeFleet(),
      stream
        .produce(2500)
        .then(reshard)
        .then(() => stream.produce(2500)),
    ]);
  }
  await fleet.caughtUp();
  for (const exit of await Promise.all(workers.map((worker) => worker.stop()))) assert.equal(exit.code, 0);
  assert.equal(stream.produced, 100_000);
  return fleet.caughtUp();
}

test("with clean stops, every record arrives once and each key is in order", async (t) => {
  // A hold that runs out on an overloaded machine would replay a batch, so the leases are long.
  const repeats = await flow(t, { childShards: true, durationMs: 10_000 }, async (worker) => {
    assert.equal((await worker.stop()).code, 0, worker.output);
  });
  assert.equal(repeats, 0);
});

test("with kills and no ChildShards, every record arrives and each key's first deliveries are in order", async (t) => {
  const repeats = await flow(t, { childShards: false, durationMs: 4000 }, (worker) => worker.kill());
  t.diagnostic(`${repeats} records came twice`);
});

test("with heartbeats, every record arrives in order through stops and kills", async (t) => {
  const end = (worker, others) => (others % 2 === 0 ? worker.kill() : worker.stop());
  await flow(t, { childShards: true, durationMs: 4000, heartbeats: true }, end);
});
