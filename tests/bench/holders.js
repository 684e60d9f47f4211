// Worker processes that hold leases and do no work, each kind on a DynamoDB server of its own.
import { createKclTables, createTable } from "../release/kcl/tables.js";
import { startDynoxide } from "../support/dynoxide.js";
import { start } from "../support/processes.js";
import { until } from "../support/wait.js";
import { java, node, rust, SMALL_JVM } from "./programs.js";
import { fill } from "./rows.js";

const TABLE = "leases";

export const KINDS = {
  KCL: (leases, mode = "shipped") => java("Holder", [TABLE, leases, mode]),
  "KCL tuned": (leases, mode = "tuned") => java("Holder", [TABLE, leases, mode], SMALL_JVM),
  Rust: (_, mode = "short") => rust("holder", [TABLE, mode]),
  Node: (_, mode = "short") => node("holder", [TABLE, mode]),
};

/** A table of unowned shards, for workers of one kind. */
export async function newFleet(kind, leases) {
  const dynamo = await startDynoxide();
  await (kind.startsWith("KCL") ? createKclTables(dynamo, TABLE, true) : createTable(dynamo, TABLE, ["leaseKey"]));
  await fill(dynamo, TABLE, leases);
  const workers = [];
  return {
    endpoint: dynamo.endpoint,
    start(mode, host = kind, env = dynamo.env) {
      const worker = start(...KINDS[host](leases, mode), { env });
      const told = (event) =>
        Array.from(worker.output.matchAll(new RegExp(`^@ ${event} (.*)$`, "gm")), ([, key]) => key);
      const reach = (what, probe, everyMs = 50) =>
        until(() => `${kind} to ${what}:\n${worker.output}`, probe, { timeoutMs: 600_000, everyMs });
      workers.push(worker);
      return Object.assign(worker, { told, reach });
    },
    /** Every write so far has added one to this. */
    counters: async () => (await dynamo.items(TABLE)).reduce((sum, item) => sum + Number(item.leaseCounter.N), 0),
    stop: () => Promise.all(workers.map((worker) => worker.kill())).then(dynamo.stop),
  };
}
