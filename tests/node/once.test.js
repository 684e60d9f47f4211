import assert from "node:assert/strict";
import { test } from "node:test";
import { memory, once } from "leasekit";
import { etcd } from "leasekit/etcd";
import { status } from "leasekit/operate";
import { stall } from "../support/clock.js";
import { aborted, sleep, until } from "../support/wait.js";

const options = { period: "march", leaseDurationMs: 3000 };
const never = () => assert.fail("it ran again");

test("one caller runs, the others learn that it is running or done, and a failure leaves it to the next", async () => {
  const store = memory();
  await assert.rejects(
    once(store, "report", options, () => Promise.reject(new Error("no paper"))),
    /no paper/,
  );
  let waiting;
  const outcome = await once(store, "report", options, async (run) => {
    waiting = once(store, "report", { ...options, timeoutMs: 600_000 }, never);
    assert.deepEqual(await once(store, "report", options, never), { status: "running", period: "march" });
    return [run.period, run.held, run.remaining > 0];
  });
  assert.deepEqual(outcome, { status: "ran", period: "march", value: ["march", true, true] });
  assert.deepEqual(await waiting, { status: "done", period: "march" });
  const [{ lastRun, state }] = (await status(store)).locks;
  assert.deepEqual([state, lastRun.period, lastRun.doneAtMs >= lastRun.startedAtMs], ["free", "march", true]);
});

test("a fixed period is named by its start", async () => {
  const { period } = await once(memory(), "report", { every: "1day", offset: -1_800_000, timeZone: "UTC" }, () => {});
  assert.match(period, /^\d{4}-\d\d-\d\dT23:30:00Z$/);
});

test("a wrong period or back end is refused with the remedy", async () => {
  for (const [store, given, message] of [
    [memory(), {}, /give either every/],
    [memory(), { every: "1day", period: "march" }, /give either every/],
    [memory(), { every: "1month" }, /for months name each period/],
    [memory(), { every: 60 }, /60 ms; choose whole seconds/],
    [memory(), { every: "1day", timeZone: "Europe/Londn" }, /"Europe\/Londn" is not known here/],
    [memory(), { every: "1day", timeZone: "BST" }, /such as Europe\/London/],
    [memory(), { every: "1day", timeZone: "+01:00" }, /such as Europe\/London/],
    [memory(), { period: "march", timeZone: "UTC" }, /a named period has no time zone/],
    [memory(), { period: "" }, /give it 1 to 100/],
    [etcd({ endpoints: ["http://127.0.0.1:1"] }), options, /give a store, and not etcd/],
  ]) {
    await assert.rejects(once(store, "report", given, never), { message });
  }
});

const brief = { period: "march", leaseDurationMs: 600, logger: { warn() {} } };

/** Gives `value` after synchronous work. A brief turn is suspended after 360 ms, and lost after 540. */
function blocked(ms, value) {
  stall(ms);
  return value;
}

test("work that cannot have seen its turn run out is recorded", async () => {
  for (const work of [
    ({ signal }) => blocked(420, signal).throwIfAborted(),
    ({ held }) => blocked(1000, held),
    () => sleep(blocked(1000, 50)),
  ]) {
    const store = memory();
    assert.equal((await once(store, "report", brief, work)).status, "ran");
    assert.equal((await once(store, "report", brief, never)).status, "done");
  }
});

test("work that may have returned early for a suspension is not", async () => {
  for (const work of [
    (run) => blocked(420, run).held,
    (run) => blocked(1000, run).remaining,
    ({ signal }) => aborted(blocked(420, signal)),
    ({ ended }) => blocked(1000, ended),
  ]) {
    const store = memory();
    await assert.rejects(once(store, "report", brief, work), { name: "LeaseLost" });
    assert.equal((await once(store, "report", brief, () => {})).status, "ran");
  }
});

test("a success does not count once another turn has begun", async () => {
  const store = memory();
  const overtaken = once(store, "report", brief, async () => {
    stall(1000);
    await once(store, "report", { ...brief, period: "april" }, () => {});
  });
  await assert.rejects(overtaken, { name: "LeaseLost" });
});

test("an abort reaches the work, outlasts a reconnection, and leaves the period to the next call", async () => {
  const [store, stop, states] = [memory(), new AbortController(), []];
  const given = { ...options, signal: stop.signal, onConnection: (state) => states.push(state) };
  let reasons;
  const call = once(store, "report", given, async (run) => {
    const { signal } = run;
    stop.abort("shutting down");
    stall(1850);
    await until("the suspension to end", () => states.length === 2);
    reasons = [signal.reason, run.signal.reason];
  });
  await assert.rejects(call, (reason) => reason === "shutting down");
  assert.deepEqual(reasons, ["shutting down", "shutting down"]);
  assert.equal((await once(store, "report", options, () => {})).status, "ran");
});

test("no named period is forgotten, and status shows only the name", async () => {
  const store = memory();
  for (const expected of ["ran", "done"]) {
    for (let n = 0; n < 110; n++)
      assert.equal((await once(store, "import", { period: `file-${n}` }, () => {})).status, expected, `file-${n}`);
  }
  const { locks, leases } = await status(store);
  assert.deepEqual([locks.map(({ name }) => name), leases], [["import"], []]);
});

test("April waits for March's run, and a limit that runs out is no `running`", async () => {
  const [store, warnings] = [memory(), []];
  const april = { ...options, period: "april", logger: { warn: (message) => warnings.push(message) } };
  let waiting;
  await once(store, "report", options, async () => {
    waiting = once(store, "report", april, () => "written");
    await assert.rejects(once(store, "report", { ...april, timeoutMs: 0 }, never), {
      name: "WaitTimedOut",
      message: /cannot run for "april" during the run for "march"/,
    });
  });
  assert.deepEqual(await waiting, { status: "ran", period: "april", value: "written" });
  assert.match(warnings.join(), /waiting for it/);
});

test("days follow the zone that is given, or else the first caller's", async (t) => {
  const { TZ = "UTC" } = process.env;
  t.after(() => (process.env.TZ = TZ));
  let wall;
  t.mock.method(Date, "now", () => wall);
  const nights = ["27T00:05Z", "28T00:05Z", "28T23:05Z", "29T23:05Z"].map((time) => Date.parse(`2027-03-${time}`));
  for (const timeZone of ["Europe/London", undefined]) {
    const [store, periods] = [memory(), []];
    for (wall of nights) {
      process.env.TZ = timeZone || periods.length > 0 ? "Asia/Tokyo" : "Europe/London";
      await once(store, "report", { every: "1day", timeZone }, ({ period }) => periods.push(period.slice(8)));
      await once(store, "report", { every: "1day" }, never);
    }
    assert.deepEqual(periods, ["27T00:00:00Z", "28T00:00:00Z", "29T00:00:00+01:00", "30T00:00:00+01:00"]);
  }
  wall = Date.parse("2027-03-14T12:00Z");
  const { period } = await once(
    memory(),
    "a",
    { every: "1day", offset: "2h 30m", timeZone: "America/St_Johns" },
    () => {},
  );
  assert.equal(period, "2027-03-14T03:00:00-02:30");
});
