// Worker processes that hold leases and do no work, each kind on a DynamoDB server of its own.
import { startDynoxide } from "../support/dynoxide.js";
import { start } from "../support/processes.js";
import { until } from "../support/wait.js";
import { java, node, rust, SMALL_JVM } from "./programs.js";
import { fill } from "./rows.js";

const TABLE = "leases";

export const KINDS = {
  KCL: (leases, mode = "shipped") => java("Holder", [TABLE, leases, mode]),
  "KCL tuned": (leases, mode = "tuned") => java("Holder", [TABLE, leases, mode], SMALL_JVM),
  Rust: () => rust("holder", [TABLE]),
  Node: () => node("holder", [TABLE]),
};

/** KCL would create its tables too, but then waits for each in steps of ten seconds. */
async function createTables(dynamo, isKcl) {
  const keys = (...names) => names.map((AttributeName, at) => ({ AttributeName, KeyType: at ? "RANGE" : "HASH" }));
  const create = (TableName, names, more) => {
    const AttributeDefinitions = names.map((AttributeName) => ({ AttributeName, AttributeType: "S" }));
    const table = { TableName, KeySchema: keys(names[0]), AttributeDefinitions, BillingMode: "PAY_PER_REQUEST" };
    return dynamo.call("CreateTable", { ...table, ...more });
  };
  if (!isKcl) return create(TABLE, ["leaseKey"]);
  const index = { IndexName: "LeaseOwnerToLeaseKeyIndex", KeySchema: keys("leaseOwner", "leaseKey") };
  const GlobalSecondaryIndexes = [{ ...index, Projection: { ProjectionType: "KEYS_ONLY" } }];
  await create(TABLE, ["leaseKey", "leaseOwner"], { GlobalSecondaryIndexes });
  await create(`${TABLE}-CoordinatorState`, ["key"]);
  await create(`${TABLE}-WorkerMetricStats`, ["wid"]);
}

/** A table of unowned shards, for workers of one kind. */
export async function newFleet(kind, leases) {
  const dynamo = await startDynoxide();
  await createTables(dynamo, kind.startsWith("KCL"));
  await fill(dynamo, TABLE, leases);
  const workers = [];
  return {
    start(mode) {
      const worker = start(...KINDS[kind](leases, mode), { env: dynamo.env });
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
