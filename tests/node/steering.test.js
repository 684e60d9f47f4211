import assert from "node:assert/strict";
import { join } from "node:path";
import { describe, test } from "node:test";
import { election, lock, Monitor, memory, share } from "leasekit";
import { doctor, drain, evict, move, pause, remove, resume, status, undo, undrain } from "leasekit/operate";
import { plan } from "leasekit/plan";
import { sqlite } from "leasekit/sqlite";
import { scratch } from "../support/paths.js";
import { itemOf, startWorker, tamper } from "../support/share.js";
import { aborted, until } from "../support/wait.js";

const leaseDurationMs = 3000;
const keys = Array.from({ length: 12 }, (_, n) => `key-${n}`);
const options = { keys, leaseDurationMs, heartbeats: true };
const execute = true;

const holding = (worker, count) => until(`${count} holds`, () => worker.heldKeys().length === count);
const holdOf = (worker, key) => until(`a hold on ${key}`, () => worker.holds.find((it) => it.key === key && it.held));

async function pair(t, store, more = {}) {
  const [a, b] = ["a", "b"].map((worker) => startWorker(t, store, { ...options, worker, ...more }));
  await Promise.all([holding(a, 6), holding(b, 6)]);
  return [a, b];
}

describe("weights", { concurrency: true }, () => {
  test("and capacities decide the shares, and show in the status and the metrics", async (t) => {
    const [store, monitor] = [memory(), new Monitor()];
    const weighted = [{ key: "heavy", weight: 36 }, ...keys];
    const small = startWorker(t, store, { ...options, keys: weighted, worker: "small" });
    await holding(small, 13);
    const large = startWorker(t, store, { ...options, keys: weighted, worker: "large", capacity: 3, monitor });
    await until("the heavy key alone", () => large.heldKeys().join() === "heavy" && small.heldKeys().length === 12);
    const { workers } = await status(store);
    assert.deepEqual(
      workers.map(({ load, capacity }) => [load, capacity]),
      [
        [36, 3],
        [12, 1],
      ],
    );
    assert.match(monitor.prometheus(), /^leasekit_load 36$/m);
  });

  test("follow what a handler reports", async (t) => {
    const store = memory();
    const handler = (lease) => {
      lease.reportLoad(lease.key === "key-0" ? 99.6 : 0);
      return aborted(lease.signal);
    };
    const workers = [0, 1].map(() => startWorker(t, store, options, handler));
    await until("its weight", async () => (await itemOf(store, "key-0"))?.leasekitLoad);
    await until("the heavy key alone", () => workers.some((worker) => worker.heldKeys().join() === "key-0"));
    assert.deepEqual((await itemOf(store, "key-0")).leasekitLoad, { N: "100" });
  });

  test("that are out of range, or lack heartbeats, are refused with the remedy", async (t) => {
    for (const [wrong, words] of [
      [{ keys: [{ key: "a", weight: 0 }] }, /"a" is 0; choose 1 to 1000000000/],
      [{ keys: [{ key: "a", weight: 1e10 }] }, /is 10000000000; choose 1 to 1000000000/],
      [{ keys: [{ key: "a", weight: 0.5 }] }, /weight is 0.5; give a whole number from 1 to 1000000000/],
      [{ capacity: 0 }, /choose 1 to 1000000/],
      [{ capacity: -1 }, /from 1 to 1000000/],
      [{ address: "" }, /give it 1 to 256/],
      [{ address: "é".repeat(129) }, /has 258 bytes/],
      [{ heartbeats: false, keys: [{ key: "a", weight: 2 }] }, /a weight needs heartbeats/],
      [{ heartbeats: false, capacity: 2 }, /a capacity needs heartbeats/],
      [{ heartbeats: false, address: "here" }, /an address needs heartbeats/],
    ]) {
      await assert.rejects(share(memory(), { ...options, ...wrong }, assert.fail), {
        name: "RangeError",
        message: words,
      });
    }
    const [on, off] = await Promise.all(
      [true, false].map((heartbeats) => startWorker(t, memory(), { ...options, heartbeats }).hold()),
    );
    for (const load of [-1, Number.NaN, 2e9]) assert.throws(() => on.reportLoad(load), /report 0 to 1000000000/);
    assert.throws(() => on.reportLoad("5"), TypeError);
    assert.throws(() => off.reportLoad(5), /needs heartbeats/);
    const polled = startWorker(t, memory(), { keys: () => [{ key: "a", weight: 2 }] });
    assert.match((await polled.event("listingFailed")).message, /a weight needs heartbeats/);
  });
});

describe("steering", { concurrency: true }, () => {
  test("drains and undrains a worker, which stays healthy", async (t) => {
    const store = sqlite(join(scratch(), "leases.db"));
    const [a, b] = await pair(t, store);
    const preview = await drain(store, { worker: "a" });
    assert.deepEqual([preview.executed, preview.changes.length, preview.workers[0].outcome], [false, 6, "planned"]);
    assert.ok((await drain(store, { worker: "a", execute })).complete);
    assert.deepEqual([a.heldKeys(), (await a.event("draining")).on], [[], true]);
    await holding(b, 12);
    assert.ok((await undrain(store, { worker: "a", execute })).complete);
    await holding(a, 6);
    await assert.rejects(drain(store, { worker: "c" }), { name: "Refused", message: /no live worker "c"/ });
  });

  for (const heartbeats of [true, false]) {
    test(`lets a program drain itself and change its cap, with heartbeats ${heartbeats}`, async (t) => {
      const [store, monitor] = [memory(), new Monitor()];
      monitor.setMaxLeases(2);
      const [a, b] = [{ monitor }, {}].map((more) => startWorker(t, store, { ...options, heartbeats, ...more }));
      await holding(b, 10);
      monitor.drain();
      await holding(b, 12);
      const { state, healthy } = monitor.snapshot();
      assert.deepEqual([state, healthy, monitor.heldKeys()], ["draining", true, []]);
      monitor.undrain();
      monitor.setMaxLeases(undefined);
      await holding(a, 6);
      assert.throws(() => monitor.setMaxLeases(0), RangeError);
    });
  }

  test("pauses and resumes a key, which a take plan leaves alone too", async (t) => {
    const store = memory();
    const worker = startWorker(t, store, options);
    await (await holdOf(worker, "key-3")).checkpoint("page-7");
    assert.ok((await pause(store, { key: "key-3", execute })).complete);
    const { findings } = await doctor(store);
    const [paused] = findings.filter(({ kind }) => kind !== "stillCheckpoint");
    assert.deepEqual([paused.kind, paused.severity, paused.keys], ["paused", "note", ["key-3"]]);
    for (const planner of ["balanced", "kcl"]) {
      const { takes, waiting } = plan({
        table: "leases",
        worker: "edge",
        planner,
        rows: [await itemOf(store, "key-3")],
        now: 0,
      });
      assert.deepEqual([takes, waiting[0].reason], [[], "paused"]);
    }
    await resume(store, { key: "key-3", execute });
    assert.equal((await holdOf(worker, "key-3")).cursor, "page-7");
  });

  test("moves a key, and refuses beside a worker without heartbeats", async (t) => {
    const store = memory();
    const [a, b] = await pair(t, store);
    const [key] = a.heldKeys();
    assert.ok((await move(store, { key, to: "b", execute })).complete);
    await holdOf(b, key);
    await holding(startWorker(t, store, { keys, leaseDurationMs, worker: "old" }), 4);
    for (const order of [() => move(store, { key, to: "a" }), () => pause(store, { key })]) {
      await assert.rejects(order, { name: "Refused", message: /"old#\w+" sends no heartbeats/ });
    }
  });

  test("removes a key only once its undo record is saved, and brings the whole row back", async (t) => {
    const store = memory();
    let listed = keys;
    const worker = startWorker(t, store, { ...options, keys: () => listed });
    const first = await holdOf(worker, "key-0");
    await first.checkpoint("page-7");
    await tamper(store, "key-0", { mine: { text: "kept" } });
    const saveUndo = () => Promise.reject(new Error("the disk is full"));
    await assert.rejects(remove(store, { key: "key-0", execute, saveUndo }), /the disk is full/);
    assert.ok(await store.get("key-0"));

    listed = keys.slice(1);
    await until(
      "that it is unlisted",
      async () => !worker.heldKeys().includes("key-0") && !(await itemOf(store, "key-0")).leaseOwner,
    );
    const removed = await remove(store, { key: "key-0", execute });
    assert.deepEqual([removed.complete, removed.changes[0].from], [true, "page-7"]);
    assert.ok((await undo(store, removed.undo, { execute })).complete);
    listed = keys;
    const { cursor, token } = await holdOf(worker, "key-0");
    assert.deepEqual(
      [cursor, token > first.token, (await itemOf(store, "key-0")).mine],
      ["page-7", true, { S: "kept" }],
    );
  });

  test("brings the whole row back also after a worker has created it again", async (t) => {
    const store = memory();
    const worker = startWorker(t, store, options);
    await (await holdOf(worker, "key-0")).checkpoint("page-7");
    await tamper(store, "key-0", { mine: { text: "kept" } });
    const removed = await remove(store, { key: "key-0", execute });
    assert.equal((await holdOf(worker, "key-0")).cursor, undefined);
    assert.ok((await undo(store, removed.undo, { execute })).complete);
    const { cursor } = await holdOf(worker, "key-0");
    assert.deepEqual([cursor, (await itemOf(store, "key-0")).mine], ["page-7", { S: "kept" }]);
  });

  test("shows locks and elections, and evicts a holder without an overlap", async (t) => {
    const store = memory();
    const nightly = (worker) => lock(store, "nightly", { leaseDurationMs, worker });
    const turn = await nightly("first").acquire();
    const leader = await election(store, "leader", { leaseDurationMs, value: "10.0.0.1" }).campaign();
    t.after(() => Promise.allSettled([leader.resign(), turn.release()]));
    const { locks, leases, problems } = await status(store);
    assert.deepEqual([leases, problems], [[], []]);
    assert.deepEqual(
      locks.map(({ name, state, token, value, live }) => [name, state, token, value, live]),
      [
        ["leader", "held", String(leader.token), "10.0.0.1", true],
        ["nightly", "held", String(turn.token), null, true],
      ],
    );

    const next = nightly("second")
      .acquire()
      .then((it) => ({ it, overlaps: turn.held }));
    assert.equal((await evict(store, { key: "nightly" })).changes[0].outcome, "planned");
    assert.equal((await evict(store, { worker: "first", execute })).changes[0].outcome, "changed");
    const { it, overlaps } = await next;
    assert.deepEqual([overlaps, turn.signal.reason.reason, it.token > turn.token], [false, "taken", true]);
    await it.release();
    assert.equal((await evict(store, { key: "lock:nightly", execute })).changes[0].outcome, "unchanged");

    await tamper(store, "lock:nightly", { leaseOwner: { text: "dead#1" } });
    const { findings } = await doctor(store);
    assert.deepEqual(
      findings.map(({ kind, keys }) => [kind, keys]),
      [["expiredLock", ["lock:nightly"]]],
    );
  });
});
