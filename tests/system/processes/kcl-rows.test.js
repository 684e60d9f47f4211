import assert from "node:assert/strict";
import { readdirSync } from "node:fs";
import { join } from "node:path";
import { after, before, describe, test } from "node:test";
import { kclRows, startDynoxide } from "../../support/dynoxide.js";
import { root } from "../../support/paths.js";
import { Fleet } from "../../support/workers.js";

const tables = readdirSync(join(root, "tests/fixtures/kcl-rows")).filter((file) => file.endsWith(".leases.json"));
assert.ok(tables.length >= 5);

/** What taking a lease and checkpointing it is meant to change. */
const WORKED = /^(leasekit|leaseOwner$|leaseCounter$|ownerSwitchesSinceCheckpoint$|checkpoint|pendingCheckpoint)/;
const untouched = (item) => Object.fromEntries(Object.entries(item).filter(([name]) => !WORKED.test(name)));
const byKey = (items) => new Map(items.map((item) => [item.leaseKey.S, item]));

describe("a worker on a table that KCL wrote", { concurrency: 5 }, () => {
  let dynamo;
  before(async () => {
    dynamo = await startDynoxide();
  });
  after(() => dynamo.stop());

  for (const [file, kind] of tables.flatMap((file) => ["native", "node"].map((kind) => [file, kind]))) {
    test(`${kind} resumes ${file} and damages nothing`, async (t) => {
      const table = await dynamo.loadTable(kclRows(file));
      const original = byKey(await dynamo.items(table));
      const isFinished = (key) => (original.get(key)?.checkpoint.S ?? "SHARD_END") === "SHARD_END";
      const runnable = [...original]
        .filter(([key, item]) => !isFinished(key) && (item.parentShardId?.SS ?? []).every(isFinished))
        .map(([key]) => key);

      const fleet = new Fleet(t, { store: `dynamodb://${table}`, endpoint: dynamo.endpoint });
      const worker = await fleet.start(kind);
      await fleet.spreadBecomes({ [kind]: runnable.length });
      assert.deepEqual(await worker.stop(), { code: 0, signal: null }, fleet.logs());
      assert.deepEqual(fleet.journal.violations(), []);

      const holds = fleet.journal.holds();
      const final = byKey(await dynamo.items(table));
      assert.deepEqual([...final.keys()].sort(), [...original.keys()].sort());
      for (const [key, was] of original) {
        const [now, own] = [final.get(key), holds.filter((hold) => hold.key === key)];
        if (!runnable.includes(key)) {
          assert.deepEqual([now, own], [was, []]);
          continue;
        }
        assert.equal(own[0].cursor, was.checkpoint.S);
        assert.ok(own[0].token > BigInt(was.leaseCounter.N));
        assert.deepEqual(untouched(now), untouched(was));
        assert.equal(now.checkpoint.S, was.checkpoint.S === "TRIM_HORIZON" ? "1" : was.checkpoint.S);
        assert.equal(now.checkpointSubSequenceNumber.N, String(own.at(-1).acked));
        assert.equal(now.ownerSwitchesSinceCheckpoint.N, "0");
        assert.ok(BigInt(now.leaseCounter.N) > own.at(-1).token);
        assert.deepEqual(
          [now.leaseOwner, now.checkpointOwner, now.pendingCheckpoint],
          [undefined, undefined, undefined],
        );
      }
    });
  }
});
