import assert from "node:assert/strict";
import { tableName } from "../../support/dynoxide.js";
import { Fleet } from "./fleet.js";
import { startKinesis } from "./streams.js";

/** Four shards on a server of their own, which is started with these options. */
export async function kinesisStream(t, options) {
  const kinesis = await startKinesis({ faultRate: 0.05, ...options });
  t.after(() => kinesis.stop());
  return kinesis.createStream(4);
}

/** A hold that lapses repeats records, so it must outlast the unoptimised command's work on a backlog on a busy machine. */
export const CLEAN_LEASE_MS = 30_000;

export const stop = async (worker) => assert.equal((await worker.stop()).code, 0, worker.output);
export const kill = (worker) => worker.kill();

/** 100,000 records flow through four splits and three merges or rollovers, while workers come and `end` makes them go. */
export async function flow(t, setup, end, kinds = { rust: "rust", node: "node" }) {
  const { stream, heartbeats } = setup;
  const fleet = new Fleet(t, { table: tableName(), ...setup });
  const merge = (index) => (stream.merge ? stream.merge(index) : stream.rollOver(index));
  const workers = [];
  const join = async (kind) => workers.push(await fleet.join(kinds[kind]));
  const leave = () => end(workers.shift(), workers.length);
  const isLong = (row) => row.leasekitDurationMs?.N === "86400000";
  const longRows = () => fleet.until("long rows", async () => (await fleet.rows()).some(isLong));
  const stages = [
    [() => join("rust"), () => heartbeats && longRows()],
    [() => join("node"), () => stream.split(0)],
    [() => join("rust"), () => merge(2)],
    [leave, () => stream.split(1)],
    [() => join("node"), () => merge(0)],
    [leave, () => stream.split(3)],
    [leave, () => merge(1)],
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
  return { repeats: await fleet.caughtUp(), logs: fleet.logs() };
}
