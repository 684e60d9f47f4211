// Back-offs, keys that come and go, and semaphores within one process, in virtual time.
import assert from "node:assert/strict";
import { test } from "node:test";
import { isLeaseLost, lock, Monitor, memory, once, RetryAfter, share } from "leasekit";
import { remove, status } from "leasekit/operate";
import { postgres } from "leasekit/postgres";
import { scheduler } from "leasekit/scheduler";
import { testBatch, testHold, testRun } from "leasekit/testing";
import { inVirtualTime } from "../support/virtual-time.js";
import { aborted } from "../support/wait.js";

test("a handler names the time of the next try, for the whole fleet", async (t) => {
  const [{ pass, end, options }, store, tries] = [inVirtualTime(t), memory(), []];
  const handler = () => {
    tries.push(Date.now());
    throw new Error("wrapped", { cause: new RetryAfter(20_000) });
  };
  for (const _ of [1, 2]) void share(store, { ...options, keys: ["a"] }, handler);
  await pass(35_000);
  assert.equal(tries.length, 2);
  assert.ok(tries[1] - tries[0] >= 20_000);
  await end();
});

test("a scheduler takes the same policy and the same error", async (t) => {
  const [{ pass, end, options }, keys] = [inVirtualTime(t), scheduler(memory(), "sync")];
  const errors = {
    policy: new Error("down"),
    named: new RetryAfter(new Date("2027-01-05")),
    unknown: new RetryAfter(NaN),
  };
  void keys.wake(Object.keys(errors));
  void keys.run({ ...options, retry: { minMs: 600_000 } }, (run) => Promise.reject(errors[run.key]));
  await pass(1000);
  const found = Promise.all(Object.keys(errors).map(keys.get));
  await pass(100);
  const minutes = (await found).map(({ nextAt }) => nextAt.toISOString().slice(8, 16));
  assert.deepEqual(minutes, ["04T08:10", "05T00:00", "04T08:10"]);
  await end();
  for (const retry of [{ minMs: 0 }, { minMs: 5, maxMs: 4 }])
    await assert.rejects(
      keys.run({ retry }, () => {}),
      /retry/,
    );
});

test("a refresh starts a new key at once, although a peer has fewer and has not listed it", async (t) => {
  const [{ pass, end, options }, store, monitor, keys] = [inVirtualTime(t), memory(), new Monitor(), ["a"]];
  void share(store, { ...options, keys: () => keys, monitor, heartbeats: true }, (lease) => aborted(lease.signal));
  await pass(3000);
  void share(store, { ...options, keys: () => ["a"], heartbeats: true }, (lease) => aborted(lease.signal));
  await pass(3000);
  keys.push("new");
  monitor.refreshKeys();
  await pass(50);
  assert.deepEqual(monitor.heldKeys().sort(), ["a", "new"]);
  await end();
});

test("many keys are removed in one call, which does not wait if nobody holds them", async () => {
  const [store, keys, told] = [memory(), Array.from({ length: 100 }, (_, index) => `key-${index}`), []];
  await share(store, { keys }, (lease) => lease.finish());
  const given = { keys: [...keys.slice(1), "key-1", "missing"], execute: true, onProgress: (text) => told.push(text) };
  const { changes, complete } = await remove(store, given);
  assert.deepEqual([complete, changes.length, changes.at(-1).outcome, told], [true, 100, "unchanged", []]);
  assert.deepEqual(
    (await status(store)).leases.map(({ key }) => key),
    ["key-0"],
  );
});

test("one handle has as many turns as there are permits, and serves its callers in order", async () => {
  const [partner, begun, gates] = [lock(memory(), "partner", { permits: 2 }), [], []];
  const work = (number) => partner.run(() => new Promise((resolve) => begun.push(number) && gates.push(resolve)));
  const held = [await partner.acquire(), await partner.acquire()];
  const all = Promise.all([work(1), work(2)]);
  assert.equal(await partner.tryAcquire(), undefined);
  await assert.rejects(partner.release(), /call release on the turn itself/);
  await held[0].release();
  assert.deepEqual([held[0].held, held[1].held, partner.held], [false, true, true]);
  await held[1].release();
  while (gates.length < 2) await new Promise(setImmediate);
  for (const open of gates) open();
  await all;
  assert.deepEqual([begun, partner.held], [[1, 2], false]);
  assert.throws(() => lock(memory(), "a", { permits: 101 }), /choose 1 to 100$/);
});

test("once follows a cron pattern", async (t) => {
  t.mock.timers.enable({ apis: ["Date"], now: new Date("2027-01-03T12:00Z") });
  const [store, when] = [memory(), { cron: "0 9 * * MON-FRI", timeZone: "Europe/Berlin" }];
  const call = () => once(store, "digest", when, () => {}).then(({ status, period }) => `${status} ${period}`);
  assert.deepEqual([await call(), await call()], ["ran 2027-01-01T09:00:00+01:00", "done 2027-01-01T09:00:00+01:00"]);
  await assert.rejects(
    once(store, "digest", { cron: "0 9 30 2 *" }, () => {}),
    /can never fire/,
  );
  await assert.rejects(
    once(store, "digest", { ...when, every: "1day" }, () => {}),
    /give either/,
  );
});

test("the testing kit takes checkpointIn without a database", async () => {
  const [store, sent] = [postgres({ url: "postgres://127.0.0.1:1/none?scope=test" }), []];
  const transaction = async (sql) => void sent.push(sql);
  const [lease, run, batch] = [testHold(), testRun(), testBatch(["a", "b"])];
  await Promise.all([lease, run].map((it) => store.checkpointIn(transaction, it, "page-1")));
  await store.checkpointIn(transaction, batch);
  assert.deepEqual(
    [lease, run, batch].map((it) => it.checkpoints()),
    [["page-1"], ["page-1"], [batch.records[1].sequenceNumber]],
  );
  assert.deepEqual(sent, []);
  lease.lose();
  await assert.rejects(store.checkpointIn(transaction, lease), isLeaseLost);
  assert.match(sent[0], /was refused/);
});
