import assert from "node:assert/strict";
import { join } from "node:path";
import { Lease, LeaseManager } from "leasekit";
import { dynamodb } from "leasekit/dynamodb";
import { startDynoxide, tableName } from "../../support/dynoxide.js";
import { command, root } from "../../support/paths.js";
import { start } from "../../support/processes.js";
import { until } from "../../support/wait.js";
import { java } from "./java.js";
import { createKclTables } from "./tables.js";

export const SHARDS = 12;
export const DURATION_MS = 4_000;

async function createShards(dynamo, table) {
  const manager = new LeaseManager(dynamodb({ client: dynamo.client(), table }));
  const edge = (shard) => (2n ** 128n * BigInt(shard)) / BigInt(SHARDS);
  for (let shard = 0; shard < SHARDS; shard++) {
    const hashRange = { start: edge(shard), end: edge(shard + 1) - 1n };
    await manager.createLeaseIfNotExists(new Lease(`shardId-${String(shard).padStart(12, "0")}`, { hashRange }));
  }
}

const nameOf = (id) => id?.S.split("#")[0];
const savesOf = (worker) =>
  Array.from(worker.output.matchAll(/^@ saved (\S+) (\d+)$/gm), ([, key, n]) => [key, Number(n)]);

/** A table of shards on a server of its own, and the Java and leasekit workers on it. */
export async function startFleet(t, { release, mode, sideTables = false }) {
  const dynamo = await startDynoxide();
  const table = tableName();
  const workers = new Map();
  t.after(() => Promise.all([...workers.values()].map((worker) => worker.kill())).then(dynamo.stop));
  await createKclTables(dynamo, table, sideTables);
  await createShards(dynamo, table);

  const launch = (name, [file, args]) => workers.set(name, start(file, args, { env: dynamo.env })).get(name);

  const checkpoints = new Map();
  let rows = [];
  async function look() {
    rows = (await dynamo.items(table)).filter((item) => item.leaseCounter);
    for (const { leaseKey, checkpoint } of rows) {
      const record = Number(checkpoint.S) || 0;
      assert.ok(record >= (checkpoints.get(leaseKey.S) ?? 0), `the checkpoint of ${leaseKey.S} moved back`);
      checkpoints.set(leaseKey.S, record);
    }
  }

  /** How many shards each worker holds outside a handoff, counting those whose latest checkpoint it has reported. */
  function loads() {
    const saves = new Map([...workers].map(([name, worker]) => [name, new Map(savesOf(worker))]));
    const counts = Object.fromEntries([...workers.keys()].map((name) => [name, 0]));
    for (const { leaseKey, leaseOwner, checkpointOwner } of rows) {
      const saved = saves.get(nameOf(leaseOwner))?.get(leaseKey.S);
      if (!checkpointOwner && saved >= checkpoints.get(leaseKey.S) - 1) counts[nameOf(leaseOwner)]++;
    }
    return counts;
  }

  const chatter = ([name, { output }]) => `--- ${name}\n${output.replace(/^@ (saved|write).*\n/gm, "").slice(-4_000)}`;
  const started = performance.now();
  async function reach(what, holds) {
    const describe = () => `${what}; the loads are ${JSON.stringify(loads())}\n${[...workers].map(chatter).join("\n")}`;
    const probe = async () => {
      await look();
      const anyRuns = [...workers.values()].some((worker) => worker.running);
      if (!anyRuns) throw new Error(`every worker has exited before ${describe()}`);
      return holds(loads());
    };
    await until(describe, probe, { timeoutMs: 300_000, everyMs: 1_000 });
    t.diagnostic(`${Math.round((performance.now() - started) / 1000)} s: ${what} ${JSON.stringify(loads())}`);
  }

  return {
    reach,
    java: (name) => launch(name, java(release, "Worker", dynamo.endpoint, table, name, SHARDS, DURATION_MS, mode)),
    node: (name) =>
      launch(name, [process.execPath, [join(root, "tests/release/kcl/worker.js"), table, name, DURATION_MS]]),
    rust(name) {
      const flags = ["--store", `dynamodb://${table}`, "--worker", name, "--lease-duration", `${DURATION_MS}ms`];
      return launch(name, [command, ["run", ...flags, "--", "sh", join(root, "tests/release/kcl/worker.sh")]]);
    },

    /** Waits until `holds`, and no lease has then moved through three of KCL's passes. */
    settle(what, holds) {
      let [owners, since] = ["", 0];
      return reach(what, (counts) => {
        const now = JSON.stringify(rows.map((row) => [row.leaseKey, row.leaseOwner, row.checkpointOwner]));
        if (now !== owners) [owners, since] = [now, performance.now()];
        return holds(counts) && performance.now() - since > 6.5 * DURATION_MS;
      });
    },

    /** The names of the workers that have a liveness row. */
    async reporters() {
      const items = await dynamo.items(sideTables ? `${table}-WorkerMetricStats` : table);
      return items.filter((item) => item.lut).map((item) => nameOf(item.wid ?? item.leaseKey));
    },

    /** A worker resumes after the checkpoint, so one that was lost or moved back has some record acknowledged twice. */
    async checkCheckpoints() {
      const saves = [...workers.values()].flatMap(savesOf);
      await look();
      const seen = new Set();
      const repeats = saves.map(String).filter((save) => seen.size === seen.add(save).size);
      assert.deepEqual(repeats, []);
      for (const [key, record] of saves) assert.ok(record <= checkpoints.get(key), `${key} has lost record ${record}`);
      t.diagnostic(`${saves.length} checkpoints, none lost or repeated`);
    },
  };
}
