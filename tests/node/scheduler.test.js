import assert from "node:assert/strict";
import { join } from "node:path";
import { after, test } from "node:test";
import { TransactWriteItemsCommand } from "@aws-sdk/client-dynamodb";
import { CheckpointRefused, Monitor, memory, StoreError } from "leasekit";
import { dynamodb } from "leasekit/dynamodb";
import { nextTimes, scheduler } from "leasekit/scheduler";
import { sqlite } from "leasekit/sqlite";
import { checkConformance } from "leasekit/store";
import { testRun } from "leasekit/testing";
import { clientFor, startDynoxide, tableName } from "../support/dynoxide.js";
import { root, scratch } from "../support/paths.js";
import { run } from "../support/processes.js";
import { startProxy } from "../support/proxy.js";
import { inAnHour, inState, quiet, runAll, startRunning, testScheduler } from "../support/scheduler.js";
import { aborted, until } from "../support/wait.js";

const dynamo = await startDynoxide();
after(dynamo.stop);

testScheduler("memory", memory);
testScheduler("SQLite", () => sqlite(join(scratch(), "leases.db")));
testScheduler("DynamoDB", () => dynamodb({ client: dynamo.client(), table: tableName() }));

test("a new zone keeps the run that the old one owes, and adds none", async (t) => {
  const [keys, cron] = [scheduler(memory(), "sync"), "0 9 * * *"];
  t.mock.timers.enable({ apis: ["Date"], now: new Date("2027-03-01T08:00Z") });
  await keys.schedule("late", { cron });
  t.mock.timers.setTime(Date.parse("2027-03-01T10:00Z"));
  await keys.schedule("punctual", { cron });
  await keys.schedule(["late", "punctual"], { cron, timeZone: "Asia/Tokyo" });
  const runs = (await runAll(keys)).map((run) => [run.key, run.scheduledFor]);
  assert.deepEqual(runs, [["late", new Date("2027-03-01T09:00Z")]]);
  assert.deepEqual((await keys.get("late")).nextAt, new Date("2027-03-02T00:00Z"));
});

test("a bad name, key, timer or option is refused with the remedy, and nothing is stored", async () => {
  const keys = scheduler(memory(), "sync");
  assert.throws(() => scheduler(memory(), "my sync"), /cannot name a scheduler; use 1 to 64/);
  const { schedulerRows, ...plain } = memory();
  assert.throws(() => scheduler(plain, "sync"), /give it the methods schedulerRows and list/);
  for (const [given, message] of [
    [["a", ""], /at index 1, a key is empty/],
    [["a", "x".repeat(1025)], /shorten it to 1024/],
    [["a", 7], /keys\[1\] is 7; give a string/],
    [undefined, /give a string, or an array/],
  ]) {
    await assert.rejects(keys.wake(given), message);
  }
  for (const [when, message] of [
    [{}, /exactly one of at, every and cron/],
    [{ every: "1h", cron: "@daily" }, /exactly one/],
    [{ every: 60 }, /60 ms; choose 1 s to 366 days/],
    [{ every: "1 month" }, /for months use cron/],
    [{ every: "-5m" }, /choose 1 s/],
    [{ every: "1h", timeZone: "UTC" }, /only cron has a timeZone/],
    [{ at: "2027-02-01" }, /give a Date/],
    [{ at: new Date("soon") }, /invalid Date/],
    [{ at: new Date(1_800_000_000) }, /check the unit/],
    [{ at: new Date(1.8e15) }, /check the unit/],
    [{ cron: "0 0 9 * * *" }, /has 6 of 5 fields/],
    [{ cron: "61 * * * *" }, /cannot be read/],
    [{ cron: "@reboot" }, /cannot be read/],
    [{ cron: "0 0 30 2 *" }, /can never fire/],
    [{ cron: "@daily", timeZone: "CET" }, /is no time zone/],
    [{ cron: "@daily", timeZone: "Europe/Berlinn" }, /is not known here/],
    [{ cron: "@daily", timezone: "Europe/Berlin" }, /"timezone" is not known/],
  ]) {
    await assert.rejects(keys.schedule("a", when), message);
    assert.throws(() => nextTimes(when), message);
  }
  await assert.rejects(keys.run({ concurrency: 0 }, assert.fail), /choose 1 to 10000/);
  await assert.rejects(keys.run({ keys: ["a"] }, assert.fail), /"keys" is not known/);
  await assert.rejects(keys.wakeIn({ query() {} }, "a"), /only a scheduler on PostgreSQL/);
  assert.equal(await keys.get("a"), undefined);
});

test("cron follows a zone's clocks through a gap and a repeat", () => {
  const times = (cron, from, count) =>
    nextTimes({ cron, timeZone: "Europe/Berlin" }, { from: new Date(from), count }).map((it) =>
      it.toISOString().slice(5, 16),
    );
  assert.deepEqual(times("30 2 * * *", "2027-03-27T00:00Z", 3), ["03-27T01:30", "03-28T01:00", "03-29T00:30"]);
  assert.deepEqual(times("*/20 2 * * *", "2027-03-28T00:00Z", 2), ["03-28T01:00", "03-29T00:00"]);
  assert.deepEqual(times("30 2,14 * * *", "2027-10-31T00:00Z", 3), ["10-31T00:30", "10-31T13:30", "11-01T01:30"]);
  assert.deepEqual(times("30 * * * *", "2027-10-31T00:00Z", 3), ["10-31T00:30", "10-31T01:30", "10-31T02:30"]);
  assert.deepEqual(times("30 * * * *", "2027-03-28T00:00Z", 2), ["03-28T00:30", "03-28T01:30"]);
  assert.deepEqual(times("0 9 13 * fri", "2027-01-09T00:00Z", 2), ["01-13T08:00", "01-15T08:00"]);
  assert.deepEqual(times("@yearly", "2027-01-01T00:00Z", 30).at(-1), "12-31T23:00");
  const [first, second, third] = nextTimes({ every: "15m" }, { from: new Date(1e12), key: "a" }).map(Number);
  assert.ok(first === 1e12 && second > first && second <= first + 900_000 && third === second + 900_000);
});

test("with a faked date, missed occurrences merge into one run", async (t) => {
  t.mock.timers.enable({ apis: ["Date"], now: new Date("2027-03-01T08:00Z") });
  const keys = scheduler(memory(), "reports");
  await keys.schedule("daily", { cron: "0 9 * * *" });
  t.mock.timers.setTime(Date.parse("2027-03-01T08:59:59.999Z"));
  assert.deepEqual(await runAll(keys), []);
  t.mock.timers.setTime(Date.parse("2027-03-04T12:00Z"));
  assert.deepEqual(
    (await runAll(keys)).map((it) => it.scheduledFor.toISOString()),
    ["2027-03-01T09:00:00.000Z"],
  );
  assert.equal((await keys.get("daily")).nextAt.toISOString(), "2027-03-05T09:00:00.000Z");
});

test("a run that times out has failed, and one that is wound up has not", async (t) => {
  const keys = scheduler(memory(), "sync");
  await keys.wake("slow");
  await runAll(keys, (run) => aborted(run.signal), { timeoutMs: 20, maxAttempts: 1 });
  assert.match((await inState(keys, "slow", "failed")).lastRun.error, /^it timed out/);

  await keys.resume("slow");
  const worker = startRunning(t, keys, {}, (run) => aborted(run.signal));
  await worker.run();
  await worker.stop();
  const { state, attempts, lastRun } = await keys.get("slow");
  assert.deepEqual([state, attempts, lastRun.outcome], ["due", 0, "interrupted"]);
});

test("a clean stop lets a run complete, and starts no other", async (t) => {
  const [keys, stop] = [scheduler(memory(), "sync"), new AbortController()];
  await keys.wake(["a", "b"]);
  const worker = startRunning(t, keys, { signal: stop.signal, concurrency: 1, leaveTimeoutMs: 600_000 }, (run) => {
    stop.abort();
    return run.checkpoint("done");
  });
  await worker.done;
  assert.deepEqual([(await keys.get("a")).state, (await keys.get("b")).state], ["asleep", "due"]);
});

test("runDue returns when its time is up, also beside a handler that never does", async () => {
  const keys = scheduler(memory(), "sync");
  await keys.wake("stuck");
  assert.equal((await keys.runDue({ ...quiet, forMs: 500 }, () => new Promise(() => {}))).completed, 0);
  assert.notEqual((await keys.get("stuck")).state, "asleep");
});

test("stopOnError rejects with the handler's error, and finish is refused", async () => {
  const keys = scheduler(memory(), "sync");
  await keys.wake("a");
  const finishing = keys.runDue({ ...quiet, stopOnError: true }, (run) => run.finish());
  await assert.rejects(finishing, { constructor: CheckpointRefused, message: /return to complete the run/ });
});

test("a monitor shows and drains a worker", async (t) => {
  const [keys, monitor] = [scheduler(memory(), "sync"), new Monitor()];
  const worker = startRunning(t, keys, { monitor, leaveTimeoutMs: 0 }, (run) => aborted(run.signal));
  await keys.wake("a");
  await worker.run();
  assert.deepEqual([monitor.heldKeys(), monitor.snapshot().state], [["a"], "working"]);
  assert.match(monitor.prometheus(), /leasekit_acquired_total 1\n/);
  monitor.drain();
  await inState(keys, "a", "due");
  assert.deepEqual([monitor.heldKeys(), monitor.snapshot().state], [[], "draining"]);
  monitor.undrain();
  await worker.run(1);
});

test("a test's run records what its handler asks for", async () => {
  const [given, later] = [testRun({ key: "a", attempt: 3 }), inAnHour()];
  given.runAgainAt(later);
  given.remove();
  await given.checkpoint("1");
  assert.deepEqual(
    [given.attempt, given.runsAgainAt(), given.isRemoved(), given.checkpoints()],
    [3, later, true, ["1"]],
  );
  assert.throws(() => given.runAgainAt(30_000), /give a Date/);
});

test("an index that sorts its times as text fails the conformance suite", async () => {
  const store = memory();
  const schedulerRows = (name) => {
    const rows = store.schedulerRows(name);
    return { ...rows, list: async (listing) => ({ rows: (await rows.list(listing)).rows?.toReversed() }) };
  };
  await assert.rejects(checkConformance({ ...store, schedulerRows }), /a listing is in the order of time/);
});

test("a process that only wakes keys exits by itself", async () => {
  const program = `
    const { DynamoDBClient } = require("@aws-sdk/client-dynamodb");
    const stores = [require("leasekit/sqlite").sqlite(process.argv[1]),
      require("leasekit/dynamodb").dynamodb({ client: new DynamoDBClient(), table: "exits" })];
    for (const store of stores) require("leasekit/scheduler").scheduler(store, "sync").wake("a").then(() => console.log("woken"));`;
  const output = await run(process.execPath, ["-e", program, join(scratch(), "a.db")], {
    cwd: join(root, "tests"),
    env: dynamo.env,
  });
  assert.equal(output.match(/woken/g).length, 2);
});

test("on DynamoDB a wake and its run are three writes, and a wake can be part of a transaction", async (t) => {
  const proxy = await startProxy(t, dynamo.endpoint);
  const client = clientFor(proxy.endpoint);
  const keys = scheduler(dynamodb({ client, table: tableName() }), "sync");
  await keys.wake("a");
  assert.equal((await runAll(keys)).length, 1);
  assert.deepEqual(
    proxy.operations.filter((name) => name.endsWith("Item")),
    Array(3).fill("UpdateItem"),
  );

  const item = await keys.wakeItem("a");
  assert.deepEqual(await runAll(keys), []);
  await client.send(new TransactWriteItemsCommand({ TransactItems: [item] }));
  const [waiting] = (await keys.status()).due.keys;
  assert.deepEqual([waiting.key, +waiting.at], ["a", Number(item.Put.Item.owedAt.N)]);
  assert.deepEqual(
    (await runAll(keys)).map((it) => it.key),
    ["a"],
  );
  assert.equal((await dynamo.items(item.Put.TableName)).length, 1);
});

test("a worker whose clock is a year ahead fires no timer early, and pushes none away", async (t) => {
  const table = tableName();
  const open = () => scheduler(dynamodb({ client: dynamo.client(), table }), "sync");
  const [real, later] = [Date.now(), inAnHour()];
  await open().schedule("later", { at: later });
  t.mock.timers.enable({ apis: ["Date"], now: real + 365 * 86_400_000 });
  const keys = open();
  await keys.schedule("hourly", { every: "1h" });
  await keys.wake("hourly");
  assert.deepEqual(
    (await runAll(keys)).map((it) => it.key),
    ["hourly"],
  );
  assert.ok((await keys.get("hourly")).nextAt < real + 2 * 3_600_000);
});

test("a store that stays away fails a wake, and a worker waits for it", async (t) => {
  const store = memory();
  let isAway = true;
  const rows = store.schedulerRows("sync");
  const list = (listing) => (isAway ? Promise.reject(new Error("away")) : rows.list(listing));
  const keys = scheduler({ ...store, schedulerRows: () => ({ ...rows, list }) }, "sync");
  const worker = startRunning(t, keys, {}, () => {});
  await assert.rejects(keys.runDue({ ...quiet, forMs: 200 }, assert.fail), {
    constructor: StoreError,
    message: "away",
  });
  await assert.rejects(keys.wake("a"), { constructor: StoreError, message: "away" });
  isAway = false;
  await keys.wake("a");
  await until("a run", () => worker.runs.length === 1);
});
