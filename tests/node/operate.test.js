import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import { hostname } from "node:os";
import { join } from "node:path";
import { test } from "node:test";
import { runInNewContext } from "node:vm";
import { Monitor, memory, StoreError, share } from "leasekit";
import { dynamodb } from "leasekit/dynamodb";
import { doctor, evict, Refused, rewind, status, undo, watch } from "leasekit/operate";
import { sqlite } from "leasekit/sqlite";
import { stall } from "../support/clock.js";
import { kclRows, startDynoxide } from "../support/dynoxide.js";
import { scratch } from "../support/paths.js";
import { startProxy } from "../support/proxy.js";
import { itemOf, startWorker, tamper } from "../support/share.js";
import { aborted, sleep, until } from "../support/wait.js";

const leaseDurationMs = 3000;
const outcomes = ({ changes }) => changes.map(({ outcome }) => outcome);

async function finished(cursor) {
  const store = memory();
  await share(store, { keys: ["a"], leaseDurationMs }, async (lease) => {
    await lease.checkpoint(cursor);
    await lease.finish();
  });
  return store;
}

test("a rewind outlasts a handler that checkpoints without pause, and can be undone", async (t) => {
  const store = memory();
  const worker = startWorker(t, store, { keys: ["a"], leaseDurationMs }, async (lease) => {
    if (lease.cursor === "rewound") return aborted(lease.signal);
    for (let page = 1; !lease.signal.aborted; page++) await lease.checkpoint(`page ${page}`);
    await lease.checkpoint("last");
  });
  await worker.hold();
  const request = { key: "a", to: { checkpoint: "rewound" } };
  assert.deepEqual(outcomes(await rewind(store, request)), ["planned"]);

  let saved = "";
  const done = await rewind(store, { ...request, execute: true, saveUndo: (lines) => (saved += lines) });
  assert.deepEqual([outcomes(done), done.changes[0].from, done.undo], [["changed"], "last", saved]);
  await until("the handler to resume", () => worker.holds.at(-1).cursor === "rewound");
  assert.deepEqual(outcomes(await evict(store, { worker: hostname() })), ["planned"]);

  await worker.stop();
  assert.deepEqual(outcomes(await undo(store, saved, { execute: true })), ["changed"]);
  assert.equal((await status(store)).leases[0].checkpoint, "last");
});

test("an undo record that cannot be saved stops the rewind", async () => {
  const store = await finished("7");
  const before = await itemOf(store, "a");
  const saveUndo = () => Promise.reject(new Error("the disk is full"));
  await assert.rejects(rewind(store, { all: true, to: "oldest", execute: true, saveUndo }), /the disk is full/);
  assert.deepEqual(await itemOf(store, "a"), before);
});

test("a rewind of one key does not take a text for `all`", async () => {
  const store = await finished("7");
  await assert.rejects(
    rewind(store, { key: "a", all: "false", to: "oldest", execute: true }),
    /all is the string "false"/,
  );
});

test("a rewind takes a date from another realm", async () => {
  const store = await finished("7");
  const answer = (to) => rewind(store, { key: "a", to }).catch((error) => error.message);
  assert.deepEqual(await answer(runInNewContext("new Date(5000)")), await answer(new Date(5000)));
});

test("an undo record of version 1 stays readable, and brings a prepared checkpoint back", async () => {
  const store = await finished("7");
  await tamper(store, "a", { leasekitRewind: { text: "operator#1" } });
  const item =
    '{"leaseKey":{"S":"a"},"checkpoint":{"S":"TRIM_HORIZON"},"checkpointSubSequenceNumber":{"N":"0"},' +
    '"leasekitCursor":{"S":"3"},"leasekitPendingCursor":{"S":"4"},"pendingCheckpointState":{"B":"AP8="}}';
  const record = `{"version":1,"rewind":"operator#1","item":${item}}\n`;
  await assert.rejects(undo(store, record.replace(":1,", ":2,")), /later version/);
  await assert.rejects(undo(store, record.replace("TRIM_HORIZON", "x")), /line 1 .* cannot be read/);
  await undo(store, record, { execute: true });
  const { leasekitProgressAt, leasekitSucceededAt, ...timeless } = await itemOf(store, "a");
  const { leaseCounter, leasekitCounter, leasekitDurationMs, ownerSwitchesSinceCheckpoint, ...restored } = timeless;
  assert.deepEqual(restored, JSON.parse(item));
});

test("wrong arguments and impossible changes are told apart", async () => {
  const store = await finished("7");
  await assert.rejects(rewind(store, { to: "oldest" }), TypeError);
  await assert.rejects(rewind(store, { key: "a", to: "7" }), TypeError);
  await assert.rejects(rewind(store, { key: "a", to: "oldest", execute: "yes" }), TypeError);
  await assert.rejects(status(store, { leaseDurationMs: 1 }), RangeError);
  await assert.rejects(rewind(store, { key: "b", to: "oldest" }), Refused);
  await assert.rejects(rewind(store, { key: "a", to: new Date(0) }), /not a Kinesis shard/);
});

test("rows from one scan have a status, in which nothing is expired", async () => {
  const rows = kclRows("3x-handoff.leases.json").map((item) => JSON.stringify(item));
  const states = (await status(rows)).leases.map(({ state }) => state);
  assert.deepEqual(states, ["finished", "held", "handoff", "held", "held", "held"]);
  assert.equal((await doctor([...rows, "{}"])).findings[0].kind, "badRow");
});

test("a watch ends with its signal, and no operation creates a file", async () => {
  const [stop, frames] = [new AbortController(), []];
  await watch(await finished("7"), { signal: stop.signal, intervalMs: 10 }, (frame) => {
    if (frames.push(frame.leases[0].state) === 3) stop.abort();
  });
  assert.deepEqual(frames, ["finished", "finished", "finished"]);
  const path = join(scratch(), "none.db");
  await assert.rejects(status(sqlite(path)), { kind: "missingTable" });
  assert.ok(!existsSync(path));
});

test("a monitor follows its worker through spillover, a handoff, throttling, a stall and a stop", async (t) => {
  const [store, monitor] = [memory(), new Monitor()];
  let isThrottled = false;
  const call = (method) => (argument) =>
    isThrottled ? Promise.reject(new StoreError("throttled", "slow down")) : store[method](argument);
  const moody = { scan: call("scan"), get: call("get"), write: call("write") };
  const becomes = (what, holds) => until(what, () => holds(monitor.snapshot()));
  const names = monitor.metrics().map(({ name }) => name);
  assert.deepEqual([monitor.snapshot().state, monitor.snapshot().healthy], ["stopped", false]);

  const options = { keys: ["a", "b", "c", "d"], leaseDurationMs };
  const peer = startWorker(t, store, options);
  await peer.hold(3);
  const worker = startWorker(t, moody, { ...options, maxLeases: 1, monitor });
  await becomes("a handoff", (it) => it.healthy && it.held === 1 && it.spillover === 1 && it.counts.handoffs.count);
  await peer.stop();
  await becomes("unowned leases", (it) => it.unowned === 3 && it.spillover === 3 && it.counts.renewals.count);
  assert.match(
    monitor.prometheus(),
    /^# TYPE leasekit_requests_total counter\nleasekit_requests_total\{kind="scan"\} /m,
  );
  assert.deepEqual(
    monitor.metrics().map(({ name }) => name),
    names,
  );

  isThrottled = true;
  await becomes("a cut", (it) => it.state === "cutOff" && !it.healthy && it.counts.throttled > 0);
  assert.equal((await worker.event("throttled")).error.kind, "throttled");
  isThrottled = false;
  await becomes("a recovery", (it) => it.healthy && it.held === 1);

  stall(leaseDurationMs);
  assert.deepEqual([monitor.snapshot().state, monitor.snapshot().held], ["stalled", 0]);
  assert.ok((await worker.event("stalled")).lateMs > leaseDurationMs / 2);
  await worker.stop();
  assert.equal(monitor.snapshot().state, "stopped");
});

test("requests at rest follow the formula, and the monitor counts what the server sees", async (t) => {
  const dynamo = await startDynoxide();
  const [monitors, keys] = [[new Monitor(), new Monitor()], [..."abcdefghij"]];
  const proxy = await startProxy(t, dynamo.endpoint);
  const store = dynamodb({ client: dynamo.client({ endpoint: proxy.endpoint }), table: "leases" });
  const workers = monitors.map((monitor) => startWorker(t, store, { keys, leaseDurationMs, monitor }));
  try {
    await until("balance", () => workers.every((worker) => worker.heldKeys().length === 5));
    const sum = (kind) => monitors.reduce((all, monitor) => all + monitor.snapshot().counts.requests[kind], 0);
    const seen = (name) => proxy.operations.filter((operation) => operation === name).length;
    const moves = () => sum("claim") + sum("handoff") + sum("release") + sum("get");
    const read = () => [performance.now(), seen("UpdateItem"), seen("Scan"), sum("renew"), moves()];
    const [time, writes, scans, renewals] = await until("a time at rest", async () => {
      await sleep(leaseDurationMs);
      const before = read();
      const end = before[0] + leaseDurationMs * Number(process.env.LEASEKIT_DURATIONS ?? 3);
      // By the workers' clock, which leaves stalls out.
      while (performance.now() < end) await sleep(end - performance.now());
      const change = read().map((value, index) => value - before[index]);
      return change[4] === 0 && change;
    });
    // So small a table is scanned six times in a lease duration.
    const [mostWrites, mostScans] = [(3 * keys.length * time) / leaseDurationMs, (6 * 2 * time) / leaseDurationMs];
    t.diagnostic(`${writes} writes for ${mostWrites.toFixed(1)}, and ${scans} scans for ${mostScans.toFixed(1)}`);
    // A loaded machine can only send fewer, and each lease or worker may have one at either edge of the window.
    assert.ok(writes <= mostWrites + keys.length && writes >= mostWrites / 3);
    assert.ok(scans <= mostScans * 1.1 + 2 && scans >= mostScans / 3);
    assert.ok(Math.abs(writes - renewals) <= keys.length);
  } finally {
    await Promise.all(workers.map((worker) => worker.stop()));
    await dynamo.stop();
  }
});
