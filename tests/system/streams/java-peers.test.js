import assert from "node:assert/strict";
import { after, describe, test } from "node:test";
import { startDynoxide } from "../../support/dynoxide.js";
import { command, scratch } from "../../support/paths.js";
import { run, start } from "../../support/processes.js";
import { Changes } from "./changes.js";
import { environment, Fleet } from "./fleet.js";
import { kinesisStream } from "./flow.js";

const dynamo = await startDynoxide();
after(() => dynamo.stop());

const jsonIn = (output) => JSON.parse(output.replace(/^leasekit: .*/gm, ""));

/** Each worker reads across a reshard, and then leaves the table to the next. */
async function relay(t, fleet, turns) {
  let former;
  for (const [kind, reshard] of turns) {
    await fleet.stream.produce(300);
    await former?.stop();
    const startedAt = performance.now();
    former = await fleet.join(kind);
    t.diagnostic(`${kind} held a lease after ${Math.round(performance.now() - startedAt)} ms`);
    await reshard();
    await fleet.stream.produce(300);
    await fleet.caughtUp();
  }
  await former.kill();
  return fleet.caughtUp();
}

describe("beside the real", { concurrency: true }, () => {
  test("MultiLang daemon, a processor moves to leasekit and back on one properties file", async (t) => {
    const stream = await kinesisStream(t, { faultRate: 0 });
    const fleet = new Fleet(t, { dynamo, stream, table: await dynamo.loadTable(), durationMs: 4000 });
    const repeats = await relay(t, fleet, [
      ["daemon", () => stream.split(0)],
      ["python", () => stream.merge(2)],
      ["daemon", () => {}],
    ]);
    t.diagnostic(`${repeats} records came twice`);
  });

  for (const multiStream of [false, true]) {
    test(`adapter, a fleet moves to leasekit and back with the same rows (multi-stream: ${multiStream})`, async (t) => {
      const stream = await Changes.start(t, 2);
      const fleet = new Fleet(t, { dynamo, stream, table: await dynamo.loadTable(), durationMs: 4000, multiStream });
      const repeats = await relay(t, fleet, [
        ["adapter", () => stream.rollOver(0)],
        ["rust", () => stream.rollOver(0)],
        ["adapter", () => {}],
      ]);
      t.diagnostic(`${repeats} records came twice`);

      // Shards 0 and 1 are the parents, which the adapter and leasekit ended. 2 and 3 are their children.
      const rows = await fleet.rows();
      const shapeOf = (index) => {
        const row = rows.find(({ leaseKey }) => leaseKey.S.endsWith(String(index)));
        const changing = /^(leasekit|leaseOwner|leaseCounter|ownerSwitches|throughput)/;
        const lasting = Object.entries(row).filter(([name]) => !changing.test(name));
        return JSON.stringify(lasting.sort())
          .replace(/shardId-[\d-]+/g, "SHARD")
          .replace(/\d{21}/, "SEQUENCE");
      };
      assert.deepEqual([shapeOf(1), shapeOf(3)], [shapeOf(0), shapeOf(2)]);

      const options = { env: environment(dynamo, stream), cwd: scratch() };
      const store = ["--store", `dynamodb://${fleet.table}`, "--json"];
      await stream.produce(500);
      const worker = await fleet.join("rust");
      await fleet.caughtUp();
      const status = jsonIn(await run(command, ["status", "--stream", stream.name, ...store], options));
      const open = status.leases.filter(({ state }) => state !== "finished");
      assert.deepEqual(
        open.map(({ lagMs }) => lagMs),
        [0, 0],
      );
      const doctor = start(command, ["doctor", ...store], options);
      await doctor.closed;
      assert.deepEqual(
        jsonIn(doctor.output).findings.filter(({ severity }) => severity === "error"),
        [],
      );
      const delivered = fleet.numbers().length;
      await run(command, ["rewind", "--all", "--to", "oldest", "--execute", ...store], options);
      await fleet.until("the replay", () => new Set(fleet.numbers().slice(delivered)).size === stream.produced);
      assert.equal((await worker.stop()).code, 0);
    });
  }
});
