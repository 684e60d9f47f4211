import assert from "node:assert/strict";
import { join } from "node:path";
import { after, before, describe, test } from "node:test";
import {
  DependencyError,
  InvalidStateError,
  Lease,
  LeaseManager,
  LeaseTaker,
  memory,
  ProvisionedThroughputError,
  share,
} from "leasekit";
import { dynamodb } from "leasekit/dynamodb";
import { sqlite } from "leasekit/sqlite";
import { clientFor, kclRows, startDynoxide, tableName } from "../support/dynoxide.js";
import { scratch } from "../support/paths.js";
import { dynamoError, startProxy } from "../support/proxy.js";
import { itemOf, startWorker, tamper } from "../support/share.js";
import { until } from "../support/wait.js";

let dynamo;
before(async () => {
  dynamo = await startDynoxide();
});
after(() => dynamo.stop());

const storeOn = (table) => dynamodb({ client: dynamo.client(), table });
const STORES = {
  memory,
  sqlite: () => sqlite({ path: join(scratch(), "leases.db") }),
  dynamodb: async () => storeOn(await dynamo.loadTable()),
};

async function proxied(t, options, table = undefined) {
  const proxy = await startProxy(t, dynamo.endpoint);
  const client = clientFor(proxy.endpoint, { maxAttempts: 1, ...options });
  const store = dynamodb({ client, table: table ?? (await dynamo.loadTable()) });
  return { proxy, store, manager: new LeaseManager(store, { consistentReads: true }) };
}

describe("Lease", () => {
  test("has KCL's boundaries", () => {
    const fields = { owner: "b", checkpointOwner: "a", lastCounterIncrementMs: 50, handoffDeadlineMs: 70 };
    const lease = new Lease("k", fields);
    assert.deepEqual([lease.isExpired(100, 150), lease.isExpired(100, 151)], [false, true]);
    assert.deepEqual([lease.isAvailable(100, 150), lease.isAvailable(100, 151)], [false, true]);
    assert.deepEqual([lease.blockedOnPendingCheckpoint(69), lease.blockedOnPendingCheckpoint(70)], [true, false]);
    const handoff = () => [lease.shutdownRequested(), lease.isEligibleForGracefulShutdown(), lease.actualOwner()];
    assert.deepEqual(handoff(), [true, false, "a"]);
    lease.checkpointOwner = undefined;
    assert.deepEqual(handoff(), [false, true, "b"]);
  });

  test("updates and copies the fields that KCL does", () => {
    const hashRange = { start: 0n, end: 2n ** 128n - 1n };
    const kept = { owner: "a", counter: 2n ** 63n - 1n, concurrencyToken: "t", lastCounterIncrementMs: 5, hashRange };
    const dropped = { throughputKbps: 1.5, handoffDeadlineMs: 9, expiredOrUnassigned: true, markedForSteal: true };
    const theirs = { checkpoint: "7:1", pendingState: Uint8Array.of(1), ownerSwitches: 3n, parents: ["q"] };
    const lease = new Lease("k", { ...kept, ...dropped, pendingCheckpoint: "5", parents: ["p"], children: ["c"] });
    lease.update(new Lease("other", { ...theirs, owner: "b", children: ["d", "c"] }));
    assert.deepEqual(lease, new Lease("k", { ...kept, ...dropped, ...theirs, children: ["c", "d"] }));

    const copy = lease.copy();
    assert.deepEqual(copy, new Lease("k", { ...kept, ...theirs, children: ["c", "d"] }));
    assert.ok(copy.equals(lease));
    copy.parents.push("r");
    assert.deepEqual([copy.equals(lease), lease.parents], [false, ["q"]]);
  });

  test("refuses what could not be stored or read back", () => {
    const lease = new Lease("k", { hashRange: { start: 0n, end: 9n } });
    assert.throws(() => Object.assign(lease, { key: "other" }), TypeError);
    assert.throws(() => Object.assign(lease, { hashRange: { start: 0n, end: 8n } }), /cannot change/);
    assert.throws(() => new Lease("k", { hashRange: { start: 3n, end: 3n } }), /must start below its end/);
    assert.throws(() => new Lease("k", { counter: 1 }), /counter is 1; give a bigint/);
    assert.throws(() => new Lease("k", { checkpoint: "soon" }), { name: "RangeError", message: /^"soon" is not a/ });
    assert.throws(() => new Lease("k", { leaseOwner: "a" }), /"leaseOwner" is not known/);
  });
});

describe("LeaseManager and LeaseTaker", { concurrency: true }, () => {
  for (const [name, makeStore] of Object.entries(STORES)) {
    test(`carry a lease through its life on ${name}`, async (t) => {
      const store = await makeStore();
      const manager = new LeaseManager(store, { consistentReads: true });
      t.after(() => manager.close());
      assert.deepEqual([await manager.createLeaseTableIfNotExists(), await manager.leaseTableExists()], [false, true]);
      const attributes = {
        "a.b #1": "x",
        n: 0.1,
        big: 2n ** 70n,
        no: null,
        set: new Set(["s"]),
        raw: Uint8Array.of(0),
      };
      const lease = new Lease("k", { attributes });
      assert.equal(await manager.createLeaseIfNotExists(lease), true);
      assert.equal(await manager.createLeaseIfNotExists(lease), false);
      assert.deepEqual((await manager.getLease("k")).attributes, attributes);

      assert.equal(await manager.takeLease(lease, "a"), true);
      const stale = lease.copy();
      assert.deepEqual([await manager.renewLease(lease), await manager.renewLease(stale)], [true, false]);
      assert.deepEqual([lease.counter, lease.owner, stale.counter], [2n, "a", 1n]);

      const precise = { number: "0.12345678901234567890123456789" };
      await tamper(store, "k", { precise });
      const read = Object.assign(await manager.getLease("k"), { cursor: "page 2" });
      delete read.attributes.n;
      assert.deepEqual([await manager.updateLease(read), await manager.evictLease(read)], [true, true]);
      assert.deepEqual(await manager.listLeases(), [read]);
      const item = await itemOf(store, "k");
      assert.deepEqual([item.n, item.leaseOwner, item.precise], [undefined, undefined, { N: precise.number }]);

      await manager.deleteLease(read);
      assert.deepEqual([await manager.getLease("k"), await manager.renewLease(read)], [undefined, false]);
    });

    test(`share leases on ${name}`, async (t) => {
      const manager = new LeaseManager(await makeStore());
      t.after(() => manager.close());
      for (const key of "abcdef") await manager.createLeaseIfNotExists(new Lease(key));
      const taker = (worker, more) => new LeaseTaker(manager, { worker, leaseDurationMs: 3_600_000, ...more });
      const [first, second] = [taker("first"), taker("second", { maxSteals: 9, maxLeases: 2 })];
      const passes = await Promise.all([first.takeLeases(), first.takeLeases()]);
      assert.deepEqual([passes[0].size, passes[1].size, (await second.takeLeases()).size], [6, 0, 2]);
      const mine = second.allLeases().filter((lease) => lease.owner === second.worker);
      assert.deepEqual([mine.length, mine[0].isExpired(3_600_000, second.nowMs())], [2, false]);
      await manager.deleteAll();
      assert.deepEqual(await manager.listLeases(), []);
    });
  }

  test("create a table only when asked, on demand or provisioned", async () => {
    for (const capacity of [undefined, { read: 3, write: 4 }]) {
      const TableName = tableName();
      const manager = new LeaseManager(storeOn(TableName));
      await assert.rejects(manager.listLeases(), InvalidStateError);
      await assert.rejects(new LeaseTaker(manager, { worker: "a" }).takeLeases(), InvalidStateError);
      assert.equal(await manager.waitUntilLeaseTableExists({ pollMs: 10, timeoutMs: 30 }), false);
      const waiting = manager.waitUntilLeaseTableExists({ pollMs: 10 });
      assert.deepEqual([await manager.createLeaseTableIfNotExists(capacity), await waiting], [true, true]);
      assert.equal(await manager.createLeaseTableIfNotExists(capacity), false);
      const { Table } = await dynamo.call("DescribeTable", { TableName });
      if (capacity) assert.equal(Table.ProvisionedThroughput.WriteCapacityUnits, 4);
      else assert.equal(Table.BillingModeSummary.BillingMode, "PAY_PER_REQUEST");
    }
    const foreign = new LeaseManager(storeOn(await dynamo.loadTable([], { key: "id" })));
    await assert.rejects(foreign.leaseTableExists(), { constructor: InvalidStateError, message: /key schema/ });
  });

  test("tell the three kinds of failure apart, and send nothing for a bad argument", async (t) => {
    const { proxy, manager } = await proxied(t);
    const reserved = new Lease("k", { attributes: { leaseOwner: "x" } });
    await assert.rejects(manager.updateLease(reserved), { name: "RangeError", message: /belongs to KCL/ });
    await assert.rejects(manager.takeLease(new Lease("k"), ""), RangeError);
    await assert.rejects(manager.renewLease({ key: "k" }), /give a Lease/);
    await assert.rejects(manager.getLease("k", { signal: AbortSignal.abort("enough") }), /enough/);
    assert.throws(() => new LeaseTaker(manager, { worker: "a", maxSteals: 0 }), /max steals is 0/);
    assert.deepEqual(proxy.operations, []);
    for (const [answer, kind] of [
      [dynamoError("ProvisionedThroughputExceededException", "slow down"), ProvisionedThroughputError],
      [dynamoError("ResourceNotFoundException", "gone"), InvalidStateError],
      [dynamoError("AccessDeniedException", "no"), DependencyError],
      ["drop", DependencyError],
    ]) {
      proxy.intercept = () => answer;
      await assert.rejects(manager.renewLease(new Lease("k")), kind);
    }
  });

  test("know their own write when the client has retried it", async (t) => {
    const { proxy, manager } = await proxied(t);
    const lease = new Lease("k");
    await manager.createLeaseIfNotExists(lease);
    proxy.intercept = ({ forward }) => forward().then(forward);
    assert.equal(await manager.takeLease(lease, "a"), true);
    for (const change of ["renewLease", "updateLease", "evictLease"]) assert.equal(await manager[change](lease), true);
    assert.deepEqual([lease.counter, await manager.getLease("k")], [4n, lease]);
  });

  test("read consistently only when asked", async (t) => {
    const { proxy, store, manager } = await proxied(t);
    const asked = [];
    proxy.intercept = ({ operation, body, forward }) => {
      if (operation === "Scan") asked.push(JSON.parse(body).ConsistentRead);
      return forward();
    };
    await manager.listLeases();
    await new LeaseTaker(manager, { worker: "a" }).takeLeases();
    await new LeaseManager(store).listLeases();
    assert.deepEqual(asked, [true, true, undefined]);
  });

  test("skip damaged rows and those that are not leases, and leave them be", async () => {
    const others = [{ leaseKey: { S: "Leader" }, entityType: { S: "LEADER" } }, { leaseKey: { S: "bad" } }];
    const table = await dynamo.loadTable([...kclRows("compat-steady.leases.json"), ...others]);
    const warnings = [];
    const manager = new LeaseManager(storeOn(table), { logger: { warn: (text) => warnings.push(text) } });
    assert.equal((await manager.listLeases()).length, 8);
    assert.deepEqual(warnings, ['row "bad" is skipped: leaseCounter is missing']);
    assert.equal(await manager.getLease("Leader"), undefined);
    await assert.rejects(manager.getLease("bad"), InvalidStateError);
    await manager.deleteAll();
    assert.equal((await dynamo.items(table)).length, 2);
  });

  for (const change of ["renewLease", "updateLease", "evictLease", "takeLease"]) {
    test(`end a worker's hold by ${change}, after which it holds with a larger token`, async (t) => {
      const store = memory();
      const manager = new LeaseManager(store);
      const worker = startWorker(t, store, { keys: ["k"], leaseDurationMs: 2_000 });
      const hold = await worker.hold();
      const args = change === "takeLease" ? ["thief"] : [];
      await until("the change to land", async () => manager[change](await manager.getLease("k"), ...args));
      await assert.rejects(hold.checkpoint("late"), { name: "LeaseLost" });
      const next = await worker.hold(1);
      assert.deepEqual([next.token > hold.token, next.cursor], [true, undefined]);
    });
  }
});

describe("a worker's kcl option", () => {
  test("is checked", async () => {
    await assert.rejects(share(memory(), { kcl: { mode: "3x" } }, assert.fail), /kcl.mode is .*"leaderless"/);
    await assert.rejects(share(memory(), { kcl: { metricsTable: "?" } }, assert.fail), /kcl: .*cannot name/);
  });

  test("names the side tables of a fleet that KCL wrote", async (t) => {
    const table = await dynamo.loadTable(kclRows("3x-handoff.leases.json"));
    const coordinatorTable = await dynamo.loadTable(kclRows("3x-handoff.coordinator-state.json"), { key: "key" });
    const metricsTable = await dynamo.loadTable(kclRows("3x-handoff.worker-metrics.json"), { key: "wid" });
    const worker = startWorker(t, storeOn(table), { worker: "me", kcl: { coordinatorTable, metricsTable } });
    assert.equal((await worker.event("kclLeader")).present, true);
    const mine = async () => (await dynamo.items(metricsTable)).find((item) => item.wid.S.startsWith("me#"));
    assert.deepEqual((await until("a liveness row", mine)).sts, { M: { C: { L: [{ N: "0" }] } } });
    await worker.stop();
    assert.deepEqual([await mine(), worker.holds, worker.warnings], [undefined, [], []]);
  });
});
