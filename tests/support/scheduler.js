// What a scheduler does alike on every store, and how its tests start a worker.
import assert from "node:assert/strict";
import { test } from "node:test";
import { memory } from "leasekit";
import { scheduler } from "leasekit/scheduler";
import { checkConformance } from "leasekit/store";
import "./clock.js";
import { aborted, until } from "./wait.js";

export const quiet = { logger: { warn() {} } };
export const inAnHour = () => new Date(Date.now() + 3_600_000);

/** Runs a worker until `stop()` or the end of the test `t`, and records what it sees. */
export function startRunning(t, keys, options, handler) {
  const [controller, runs, events] = [new AbortController(), [], []];
  const recording = { ...quiet, onEvent: (event) => events.push(event), hurrySignal: controller.signal };
  const done = keys.run({ ...recording, ...options }, (run) => {
    runs.push(run);
    return handler(run);
  });
  const stop = () => {
    controller.abort();
    return done;
  };
  t.after(stop);
  return { runs, events, done, stop, run: (index = 0) => until(`run ${index}`, () => runs[index]) };
}

/** Works off what is due, and returns the runs. */
export async function runAll(keys, handler = () => {}, options = {}) {
  const runs = [];
  await keys.runDue({ ...quiet, ...options }, (run) => {
    runs.push(run);
    return handler(run);
  });
  return runs;
}

export function inState(keys, key, state) {
  return until(`${key} to be ${state}`, async () => {
    const info = await keys.get(key);
    return info?.state === state && info;
  });
}

const keysOf = (runs) => runs.map((run) => run.key);

/** `open(t)` gives an empty store. */
export function testScheduler(where, open) {
  const check = (name, body) => test(`${where}: ${name}`, async (t) => body(scheduler(await open(t), "sync"), t));

  check("wakes merge, and a wake during a run causes one more", async (keys) => {
    const awkward = 'a "b" \\ \' ; \u0000\u0001é𝄞';
    await Promise.all([keys.wake(awkward), keys.wake([awkward, "b", awkward]), keys.wake(new Set(["b"]))]);
    assert.equal((await keys.get(awkward)).state, "due");
    const runs = await runAll(keys, async (run) => {
      if (run.key !== awkward || run.cursor) return;
      await run.checkpoint(awkward);
      await Promise.all([keys.wake(run.key), keys.wake(run.key)]);
    });
    assert.deepEqual(keysOf(runs).sort(), [awkward, awkward, "b"]);
    const [first, second] = runs.filter((run) => run.key === awkward);
    assert.ok(second.token > first.token);
    assert.deepEqual([first.attempt, second.attempt, second.cursor], [1, 1, awkward]);
    const { state, nextAt, attempts, lastRun } = await keys.get(awkward);
    assert.deepEqual([state, nextAt, attempts, lastRun.outcome], ["asleep", undefined, 0, "completed"]);
    assert.deepEqual(await runAll(keys), []);
  });

  check("the key that has been due longest runs first, and a wake moves none back", async (keys) => {
    const names = ["c", "a", "d", "b"];
    for (const [index, key] of names.entries())
      await keys.schedule(key, { at: new Date(Date.now() - 60_000 * (9 - index)) });
    await keys.wake(["e", "c"]);
    assert.deepEqual(keysOf(await runAll(keys, undefined, { concurrency: 1 })), [...names, "e"]);
  });

  check("a timer is set once, survives wakes, and can be replaced and dropped", async (keys) => {
    const [past, future] = [new Date(Date.now() - 5000), inAnHour()];
    const scheduleAll = () =>
      Promise.all([
        keys.schedule("every", { every: "366d" }),
        keys.schedule("past", { at: past }),
        keys.schedule("future", { at: future }),
        keys.schedule("cron", { cron: "0 9 29 2 *", timeZone: "Europe/Berlin" }),
      ]);
    await scheduleAll();
    await inState(keys, "every", "due");
    const runs = await runAll(keys);
    assert.deepEqual(
      [keysOf(runs).sort(), runs.find((run) => run.key === "past").scheduledFor],
      [["every", "past"], past],
    );
    await scheduleAll();
    await keys.wake("future");
    assert.deepEqual(keysOf(await runAll(keys)), ["future"]);
    assert.deepEqual((await keys.get("future")).nextAt, future);
    assert.match((await keys.get("cron")).nextAt.toISOString(), /-02-29T08:00:00/);

    await keys.schedule("future", { at: past });
    await keys.schedule("past", { at: new Date(past.getTime() + 1) });
    await keys.schedule("past", { at: future });
    assert.deepEqual(keysOf(await runAll(keys)), ["future"]);
    assert.equal(await keys.unschedule(["past", "nobody"]), 1);
    const { state, nextAt, when } = await keys.get("past");
    assert.deepEqual([state, nextAt, when, await keys.get("nobody")], ["asleep", undefined, undefined, undefined]);
  });

  check("a failing key backs off for the fleet, is given up, and can be resumed", async (keys, t) => {
    await keys.wake("bad");
    const fail = () => Promise.reject(Object.assign(new Error("password"), { code: "E42" }));
    const workers = [1, 2].map(() => startRunning(t, keys, { maxAttempts: 3, leaseDurationMs: 2000 }, fail));
    const { attempts, lastRun } = await inState(keys, "bad", "failed");
    await Promise.all(workers.map((worker) => worker.stop()));
    assert.equal(attempts, 3);
    assert.match(lastRun.error, /^Error E42, at /);
    await keys.wake("bad");
    assert.deepEqual(await runAll(keys), []);
    const { failed, findings } = await keys.status();
    assert.deepEqual([failed.count, failed.keys[0].key, findings[0].kind], [1, "bad", "failed"]);
    await keys.resume("bad");
    assert.deepEqual(
      (await runAll(keys)).map((run) => run.attempt),
      [1],
    );
  });

  check("a handler says when to run again, and a wake does not shorten its back-off", async (keys) => {
    const later = inAnHour();
    await keys.wake(["limited", "polled"]);
    await runAll(keys, (run) => {
      run.runAgainAt(later);
      if (run.key === "limited") throw new Error("429");
    });
    await keys.wake(["limited", "polled"]);
    assert.deepEqual(keysOf(await runAll(keys)), ["polled"]);
    const infos = [await keys.get("limited"), await keys.get("polled")];
    assert.deepEqual(
      infos.map((it) => [it.state, it.nextAt]),
      [
        ["retrying", later],
        ["asleep", later],
      ],
    );
    const { due, retrying, next } = await keys.status();
    assert.deepEqual([due.count, retrying.count, next.key], [0, 1, "polled"]);
  });

  check("pausing, rewinding and removing wait for the run, and tokens keep rising", async (keys, t) => {
    const worker = startRunning(t, keys, { leaseDurationMs: 2000 }, async (run) => {
      await run.checkpoint("begun");
      await aborted(run.signal);
      await run.checkpoint("wound up");
    });
    const running = (index) =>
      until("a checkpoint", async () => worker.runs[index] && (await keys.get("a")).cursor === "begun");
    await keys.wake("a");
    await running(0);
    await keys.pause("a");
    const { state, cursor, attempts, holder } = await keys.get("a");
    assert.deepEqual([state, cursor, attempts, holder], ["paused", "wound up", 0, undefined]);
    await keys.resume("a");
    await running(1);
    await keys.rewind("a", "start");
    await running(2);
    await keys.remove("a");
    assert.deepEqual([worker.runs[2].held, await keys.get("a")], [false, undefined]);
    await keys.wake("a");
    await running(3);
    assert.deepEqual(
      worker.runs.map((run) => run.cursor),
      [undefined, "wound up", "start", undefined],
    );
    assert.deepEqual(
      worker.runs.map((run) => run.signal.reason?.reason),
      ["paused", "paused", "removed", undefined],
    );
    assert.ok(worker.runs[3].token > worker.runs[2].token);
  });

  check("a run removes its key, unless that was woken meanwhile", async (keys) => {
    await keys.schedule(["gone", "back"], { every: "1h" });
    await keys.wake(["gone", "back"]);
    let hasWoken = false;
    const runs = await runAll(keys, async (run) => {
      if (run.key === "back" && hasWoken) return;
      await run.checkpoint("x");
      run.remove();
      if (run.key === "back") hasWoken = await keys.wake("back").then(() => true);
    });
    assert.deepEqual(
      runs.filter((run) => run.key === "back").map((run) => run.cursor),
      [undefined, undefined],
    );
    assert.deepEqual([await keys.get("gone"), (await keys.get("back")).when], [undefined, undefined]);
  });

  check("300 keys run once each, and never more at a time than the concurrency", async (keys) => {
    const names = Array.from({ length: 300 }, (_, index) => `key-${index}`);
    await keys.wake(names);
    assert.equal((await keys.status()).due.count, 300);
    let [running, most] = [0, 0];
    const handler = async () => {
      most = Math.max(most, ++running);
      await new Promise(setImmediate);
      running--;
    };
    const runs = await Promise.all([1, 2].map(() => runAll(keys, handler, { concurrency: 7 })));
    assert.deepEqual(keysOf(runs.flat()).sort(), names.sort());
    assert.ok(most <= 14, `${most} ran at a time`);
  });

  test(`${where}: its index conforms`, async (t) => {
    const store = await open(t);
    // The lease table has its own test.
    await checkConformance({ ...memory(), schedulerRows: (name) => store.schedulerRows(name) });
  });
}
