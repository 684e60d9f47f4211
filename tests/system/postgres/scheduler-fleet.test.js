// Real Node, Rust and Python workers serve one scheduler through kills, pauses and a restart of the server.
import assert from "node:assert/strict";
import { join } from "node:path";
import { after, test } from "node:test";
import { dynamodb } from "leasekit/dynamodb";
import { postgres } from "leasekit/postgres";
import { scheduler } from "leasekit/scheduler";
import { startDynoxide, tableName } from "../../support/dynoxide.js";
import { python, root, scratch } from "../../support/paths.js";
import { run, start } from "../../support/processes.js";
import { sleep, until } from "../../support/wait.js";
import { newSchema, startPostgres, urlAt } from "./server.js";

const [server, dynamo] = [await startPostgres(), await startDynoxide({ file: join(scratch(), "dynoxide.db") })];
after(() => Promise.all([server.stop(), dynamo.stop()]));
const PROGRAMS = {
  rust: [join(root, "target/programs/examples/runner")],
  node: [process.execPath, join(root, "tests/system/postgres/runner.js")],
  threads: [python, join(root, "tests/python/programs/runner.py"), "threads"],
  asyncio: [python, join(root, "tests/python/programs/runner.py"), "asyncio"],
};
const microseconds = () => Number(process.hrtime.bigint() / 1000n);

const STORES = {
  PostgreSQL(t, schema = newSchema()) {
    const store = postgres({ pool: server.pool(t), schema, scope: "leases" });
    return { store, args: [urlAt(server.port), schema], restart: server.restart };
  },
  DynamoDB(_, table = tableName()) {
    return { store: dynamodb({ client: dynamo.client(), table }), args: ["dynamodb", table], restart: dynamo.restart };
  },
};

function newFleet(t, args, kinds) {
  const [all, workers, runs] = [[], {}, new Map()];
  const launch = (kind) => {
    const [file, ...first] = PROGRAMS[kind];
    const child = start(file, [...first, "work", ...args], { env: dynamo.env, stdio: ["ignore", "pipe", "ignore"] });
    t.after(child.kill);
    workers[kind] = child;
    all.push({ kind, child });
  };
  const counts = Object.fromEntries(kinds.map((kind) => [kind, 0]));
  /** Each key's runs so far. */
  const read = () => {
    for (const { kind, child } of all) {
      const lines = child.output.split("\n");
      child.output = lines.pop();
      counts[kind] += lines.length;
      for (const [, key, token, began, ended] of lines.map((line) => line.split(" "))) {
        if (!runs.has(key)) runs.set(key, []);
        runs.get(key).push({ token: BigInt(token), began: Number(began), ended: Number(ended) });
      }
    }
    return runs;
  };
  const kill = (kind) => workers[kind].kill().then(() => launch(kind));
  const pause = async (kind) => {
    workers[kind].signal("SIGSTOP");
    await sleep(6000);
    workers[kind].signal("SIGCONT");
  };
  /** Resolves when the worker has just been at work. */
  const busy = (kind) => {
    const before = read() && counts[kind];
    return until(`a run of ${kind}`, () => read() && counts[kind] > before, { everyMs: 5 });
  };
  for (const kind of kinds) launch(kind);
  return { read, kill, pause, busy, counts };
}

/**
 * In each round every key gets its wakes in a burst, and then none until it has run. So no later wake hides a lost one.
 * A call that fails is repeated, as a webhook's sender would.
 */
async function play(t, where, { keyCount, rounds, burst, callers = 16, kinds = ["rust", "node"] }) {
  const { store, args, restart } = STORES[where](t);
  const [keys, names] = [scheduler(store, "sync"), Array.from({ length: keyCount }, (_, index) => `key-${index}`)];
  await keys.status();
  const [fleet, lastWakes] = [newFleet(t, args, kinds), new Map()];
  const wake = async (some) => {
    const calledAt = microseconds();
    await keys.wake(some).catch(() => sleep(100).then(() => wake(some)));
    for (const key of some) lastWakes.set(key, Math.max(calledAt, lastWakes.get(key) ?? 0));
  };
  const playRound = async () => {
    const groups = Array.from({ length: keyCount / 50 }, (_, index) => names.slice(index * 50, index * 50 + 50));
    const calls = groups.flatMap((group) => Array(burst).fill(group));
    const call = async () => {
      while (calls.length > 0) await wake(calls.pop());
    };
    await Promise.all(Array.from({ length: callers }, call));
    let owed = names;
    const areServed = () => {
      const runs = fleet.read();
      owed = owed.filter((key) => !runs.get(key)?.some(({ began }) => began > lastWakes.get(key)));
      return owed.length === 0;
    };
    await until(() => `the runs of ${owed.length} keys, such as ${owed[0]}`, areServed, { everyMs: 200 });
  };
  const injure = async () => {
    for (const kind of kinds) {
      for (const fault of [fleet.kill, fleet.pause]) await fleet.busy(kind).then(() => fault(kind));
      if (kind === "rust") await fleet.busy("node").then(() => restart());
    }
  };

  let [played, isInjuring] = [0, true];
  const playAll = async () => {
    for (; played < rounds || isInjuring; played++) await playRound();
  };
  await Promise.all([playAll(), injure().finally(() => (isInjuring = false))]);

  for (const [key, runs] of fleet.read()) {
    runs.sort((one, other) => one.began - other.began);
    for (const [index, next] of runs.slice(1).entries()) {
      assert.ok(runs[index].ended < next.began, `${key} ran twice at once`);
      assert.ok(runs[index].token < next.token, `the token of ${key} did not grow`);
    }
  }
  t.diagnostic(`${played * keyCount * burst} wakes, and these runs: ${JSON.stringify(fleet.counts)}`);
}

test("Rust wakes, schedules and checkpoints in transactions", async () => {
  await run(PROGRAMS.rust[0], ["transact", urlAt(server.port), newSchema()]);
});

for (const where of Object.keys(STORES)) {
  test(`500 keys on ${where} lose no wake, and never run twice at once`, (t) =>
    play(t, where, { keyCount: 500, rounds: 2, burst: 5 }));
}

test("Python's threads and asyncio serve one scheduler with Node and Rust", (t) =>
  play(t, "PostgreSQL", { keyCount: 500, rounds: 2, burst: 5, kinds: Object.keys(PROGRAMS) }));

test("a million wakes on PostgreSQL", (t) => play(t, "PostgreSQL", { keyCount: 10_000, rounds: 10, burst: 10 }));
// The local server takes about a thousand requests a second, so most of each burst is sent at once and merges on its way.
test("a million wakes on DynamoDB", (t) =>
  play(t, "DynamoDB", { keyCount: 10_000, rounds: 1, burst: 100, callers: 100 }));
