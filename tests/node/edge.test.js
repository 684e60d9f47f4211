// What edge functions use, in Node: plans on a store, DynamoDB through `fetch`, and `leasekit/wake`.
import assert from "node:assert/strict";
import { join } from "node:path";
import { after, test } from "node:test";
import { LeaseLost, memory, StoreError } from "leasekit";
import { dynamodb } from "leasekit/dynamodb";
import { claim, plan, scan } from "leasekit/plan";
import { scheduler } from "leasekit/scheduler";
import { sqlite } from "leasekit/sqlite";
import { checkConformance } from "leasekit/store";
import { scheduler as waker } from "leasekit/wake";
import { startDynoxide, tableName } from "../support/dynoxide.js";
import { scratch } from "../support/paths.js";
import { testPlans } from "../support/plans.js";
import { inAnHour, runAll } from "../support/scheduler.js";
import { signedFetch } from "../support/signed-fetch.js";

const dynamo = await startDynoxide();
after(dynamo.stop);
const byFetch = (options) =>
  dynamodb({ fetch: signedFetch, region: "us-east-1", endpoint: dynamo.endpoint, table: tableName(), ...options });

testPlans("in memory", memory);
testPlans("on SQLite", () => sqlite(join(scratch(), "leases.db")));
testPlans("on DynamoDB", byFetch);

test("a store on fetch conforms", () => checkConformance(byFetch()));

test("a scan reads every page of a table on DynamoDB", async () => {
  const required = { leaseCounter: { N: "0" }, ownerSwitchesSinceCheckpoint: { N: "0" }, checkpoint: { S: "LATEST" } };
  const item = (_, n) => ({ leaseKey: { S: `k${n}` }, padding: { S: "x".repeat(300_000) }, ...required });
  const table = await dynamo.loadTable(Array.from({ length: 9 }, item));
  const rows = await scan(byFetch({ table }));
  assert.deepEqual([rows.length > 1, plan({ table, worker: "me", rows }).takes.length], [true, 9]);
});

test("a claim's errors are those of the main entry, and it goes on after the store has failed", async () => {
  const store = memory();
  const [take] = plan({ table: "t", worker: "me", keys: ["a"], rows: await scan(store) }).takes;
  let isAway = false;
  const write = (it) => (isAway ? Promise.reject(new StoreError("unavailable", "away")) : store.write(it));
  const lease = await claim(take, { ...store, write });
  isAway = true;
  await assert.rejects(lease.checkpoint("1"), StoreError);
  isAway = false;
  await lease.checkpoint("1");
  await lease.release();
  await assert.rejects(lease.renew(), (error) => error instanceof LeaseLost && !(error instanceof StoreError));
});

test("leasekit/wake wakes and schedules what leasekit/scheduler runs", async () => {
  const store = byFetch();
  const [syncs, later] = [waker(store, "sync"), inAnHour()];
  await syncs.wake("now");
  await syncs.schedule("later", { at: later });
  assert.deepEqual([(await syncs.get("later")).nextAt, syncs.runDue], [later, undefined]);
  assert.deepEqual(
    (await runAll(scheduler(store, "sync"))).map((run) => run.key),
    ["now"],
  );
});

test("a fetch that is set up wrongly is refused with the cause", async () => {
  assert.throws(() => byFetch({ region: undefined }), /region is undefined/);
  assert.throws(() => byFetch({ region: "evil.example/" }), /give an AWS region/);
  assert.throws(() => byFetch({ endpoint: "localhost:8000" }), /must begin with/);
  assert.throws(() => byFetch({ client: dynamo.client() }), /either client or fetch/);
  assert.throws(() => dynamodb({ client: dynamo.client(), table: "leases", region: "us-east-1" }), /go with fetch/);
  await assert.rejects(scan(byFetch({ fetch })), { kind: "denied", message: /credentials/ });
  const parsing = async (url, init) => (await signedFetch(url, init)).json();
  await assert.rejects(scan(byFetch({ fetch: parsing })), { kind: "invalid", message: /must return its Response/ });
});
