// The progress timeout, liveness, and the metrics of work, in virtual time.
import assert from "node:assert/strict";
import { test } from "node:test";
import { Monitor, memory, StoreError, share } from "leasekit";
import { scheduler } from "leasekit/scheduler";
import { inVirtualTime } from "../support/virtual-time.js";
import { aborted } from "../support/wait.js";

const pause = (ms) => new Promise((resolve) => setTimeout(resolve, ms));
const never = () => new Promise(() => {});

test("a silent handler is wound up and fails, and one that checkpoints or says that it is alive does not", async (t) => {
  const [{ pass, end, options }, monitor, reasons] = [inVirtualTime(t), new Monitor(), []];
  const keys = ["silent", "alive", "checkpoints"];
  void share(
    memory(),
    { ...options, keys, monitor, progressTimeoutMs: 5000, retry: { minMs: 60_000 } },
    async (lease) => {
      while (!lease.signal.aborted) {
        if (lease.key === "alive") lease.alive();
        if (lease.key === "checkpoints") await lease.checkpoint("the same");
        await pause(1000);
      }
      reasons.push([lease.key, lease.signal.reason.reason]);
    },
  );
  await pass(30_000);
  const { counts, failing, held, healthy } = monitor.snapshot();
  assert.deepEqual([reasons, failing, held, healthy], [[["silent", "timedOut"]], 1, 2, true]);
  assert.deepEqual([counts.runs, counts.failures.handler], [{ completed: 0, failed: 1, interrupted: 0 }, 1]);
  assert.deepEqual(counts.runDurations.buckets, [0, 0, 0, 1, 1, 1, 1, 1]);
  await end();
});

test("a worker is live through an outage, and not once a handler has outlived it for long or it has ended", async (t) => {
  const [{ pass, end, options }, monitor, rows] = [inVirtualTime(t), new Monitor(), memory()];
  let isAway = true;
  const call = (name) => (given) =>
    isAway ? Promise.reject(new StoreError("unavailable", "away")) : rows[name](given);
  const store = { open: () => call("get")("a"), scan: call("scan"), get: call("get"), write: call("write") };
  void share(store, { ...options, keys: ["a"], monitor }, never);
  const states = [];
  for (const [away, ms] of [
    [true, 30_000],
    [false, 30_000],
    [true, 200_000],
    [false, 30_000],
    [false, 60_000],
  ]) {
    isAway = away;
    await pass(ms);
    states.push(`${monitor.snapshot().state} ${monitor.snapshot().live}`);
  }
  assert.deepEqual(states, ["stopped true", "working true", "cutOff true", "working true", "working false"]);
  await end();
  await pass(30_000);
  assert.deepEqual([monitor.snapshot().state, monitor.snapshot().live], ["stopped", false]);
});

test("a scheduler's worker that is full still knows the oldest due key, and the keys that fail", async (t) => {
  const [{ pass, end, options }, monitor, keys] = [inVirtualTime(t), new Monitor(), scheduler(memory(), "sync")];
  const gate = new AbortController();
  const handler = ({ key }) => (key === "broken" ? Promise.reject(new Error("no")) : aborted(gate.signal));
  void keys.run({ ...options, monitor, concurrency: 1, maxAttempts: 1 }, handler);
  for (const key of ["broken", "slow", "waits"]) await Promise.all([keys.wake(key), pass(1000)]);
  await pass(60_000);
  const { oldestDueMs, failing } = monitor.snapshot();
  assert.ok(oldestDueMs > 50_000 && oldestDueMs <= 61_000 && failing === 1, `${oldestDueMs} ms, ${failing} failing`);

  gate.abort();
  await pass(2000);
  assert.equal(monitor.snapshot().oldestDueMs, 0);
  const text = monitor.prometheus();
  for (const line of [
    'runs_total{kind="completed"} 2',
    'run_lateness_seconds_bucket{le="60"} 2',
    "run_seconds_count 3",
  ]) {
    assert.ok(text.includes(`\nleasekit_${line}\n`), `${line} is not in:\n${text}`);
  }
  await end();
});
