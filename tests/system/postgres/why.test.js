// Each reason why a key may not run, made on a real store. `why` must name it, and the view must agree.
import assert from "node:assert/strict";
import { after, describe, test } from "node:test";
import { Monitor, RetryAfter, share } from "leasekit";
import { pause, why } from "leasekit/operate";
import { postgres } from "leasekit/postgres";
import { scheduler } from "leasekit/scheduler";
import { command } from "../../support/paths.js";
import { run, start } from "../../support/processes.js";
import { startWorker, tamper } from "../../support/share.js";
import { aborted, until } from "../../support/wait.js";
import { newSchema, startPostgres, urlAt } from "./server.js";

const server = await startPostgres({ settings: { max_connections: 300 } });
after(server.stop);
const quiet = { logger: { warn() {} } };

function setUp(t) {
  const [schema, pool] = [newSchema(), server.pool(t)];
  const [store, url] = [
    postgres({ pool, schema, scope: "job" }),
    `${urlAt(server.port)}?scope=job&leasekit_schema=${schema}`,
  ];
  const work = (options, handler) => startWorker(t, store, { keys: ["a"], leaseDurationMs: 4000, ...options }, handler);
  /** Waits for the reason, and checks the view's columns against that answer. */
  const finds = async (reason, ask = () => why(store, "a"), view = "leases_status") => {
    let found;
    const isFound = async () => {
      found = await ask();
      return found.reason === reason;
    };
    await until(() => `${reason}, but ${JSON.stringify(found)}`, isFound, { everyMs: 200 });
    const [row] = await server.query(`SELECT * FROM ${schema}.${view} WHERE key = 'a'`);
    if (row && !["damaged", "resting", "handoff"].includes(reason)) {
      const times = [row.held_since, row.progress_at, row.succeeded_at, row.retry_at].map(
        (it) => it?.getTime() ?? null,
      );
      const { heldSinceMs, progressAtMs, succeededAtMs, retryAtMs, failures, lastError, waitsFor } = found;
      assert.deepEqual(
        [...times.slice(0, retryAtMs ? 4 : 3), Number(row.failures), row.last_error, row.waits_for],
        [heldSinceMs, progressAtMs, succeededAtMs, ...(retryAtMs ? [retryAtMs] : []), failures, lastError, waitsFor],
      );
    }
    return found;
  };
  /** Leaves the row "a" free. */
  const leaveRow = async (options) => {
    const worker = work(options);
    await worker.hold();
    await worker.stop();
  };
  return { schema, pool, store, url, work, finds, leaveRow };
}

describe("a shared key", { concurrency: 6 }, () => {
  test("is missing, runs, is paused, and is damaged", async (t) => {
    const { pool, store, url, work, finds } = setUp(t);
    await store.open();
    assert.equal((await finds("missing")).listed, false);
    const [began, lease] = [Date.now(), await work().hold()];
    await lease.checkpoint("page-1");
    const plain = await finds("running");
    assert.ok(plain.listed && plain.heldSinceMs >= began && plain.progressAtMs >= plain.heldSinceMs);

    const client = await pool.connect();
    await client.query("BEGIN");
    await store.checkpointIn(client, lease, "page-2");
    await client.query("COMMIT").finally(() => client.release());
    assert.ok((await finds("running")).progressAtMs > plain.progressAtMs);
    assert.match(await run(command, ["why", "a", "-q", "--store", url]), /^a: running\n.*Last progress +\S+ ago/s);

    await pause(store, { key: "a", execute: true });
    await finds("paused");
    await tamper(store, "a", { leaseCounter: { text: "x" } });
    assert.match((await finds("damaged")).lastError, /leaseCounter/);
  });

  test("is blocked, and finished", async (t) => {
    const { work, finds } = setUp(t);
    const worker = work({ keys: [{ key: "a", parents: ["b"] }, "b"] });
    const parent = await worker.hold();
    assert.deepEqual((await finds("blocked")).waitsFor, ["b"]);
    await parent.finish();
    await (await worker.hold(1)).finish();
    assert.ok((await finds("finished")).succeededAtMs);
  });

  test("backs off", async (t) => {
    const { work, finds } = setUp(t);
    await work({}, () => Promise.reject(new RetryAfter(3_600_000))).event("handlerFailed");
    assert.ok((await finds("retrying")).retryAtMs > Date.now());
  });

  test("is given up", async (t) => {
    const { work, finds } = setUp(t);
    await work({ keys: () => ["a"], maxAttempts: 1 }, () => Promise.reject(new TypeError("no"))).event("gaveUp");
    assert.match((await finds("givenUp")).lastError, /^TypeError/);
  });

  test("rests", async (t) => {
    const { work, finds } = setUp(t);
    await work({}, () => {}).hold();
    await finds("resting");
  });

  test("has a dead holder", async (t) => {
    const { store, url, finds } = setUp(t);
    await store.open();
    const worker = start(command, [
      "run",
      "--keys",
      "a",
      "--lease-duration",
      "4s",
      "--store",
      url,
      "--",
      "sleep",
      "600",
    ]);
    t.after(worker.kill);
    await finds("running");
    await worker.kill();
    await finds("expired");
  });

  test("is in a handoff", async (t) => {
    const { work, finds } = setUp(t);
    const [monitor, stop] = [new Monitor(), new AbortController()];
    t.after(() => stop.abort());
    await work({ monitor, windUpTimeoutMs: 600_000, leaveTimeoutMs: 600_000 }, () => aborted(stop.signal)).hold();
    work();
    await until("a peer", () => monitor.snapshot().workers === 2);
    monitor.drain();
    await finds("handoff");
  });

  test("has no worker, one that does not list it, and one that drains", async (t) => {
    const { work, finds, leaveRow } = setUp(t);
    await leaveRow();
    await finds("noWorker");
    const monitor = new Monitor();
    work({ keys: ["b"], monitor });
    assert.equal((await finds("unlisted")).listed, false);
    monitor.drain();
    await finds("draining");
  });

  test("has only workers that are full", async (t) => {
    const { work, finds } = setUp(t);
    const keys = ["b"];
    await work({ keys: () => keys, maxLeases: 1 }).hold();
    const other = work();
    await other.hold();
    keys.push("a");
    await other.stop();
    await finds("capped");
  });

  test("is not taken, in a fleet without heartbeats", async (t) => {
    const { finds, leaveRow } = setUp(t);
    await leaveRow({ heartbeats: false });
    await finds("untaken");
  });

  test("hangs, and fails by its progress timeout", async (t) => {
    const { store, finds } = setUp(t);
    const stop = new AbortController();
    const options = {
      ...quiet,
      keys: ["a"],
      progressTimeoutMs: 200,
      windUpTimeoutMs: 200,
      retry: { minMs: 3_600_000 },
    };
    const done = share(store, { ...options, signal: stop.signal }, () => new Promise(() => {}));
    await store.open();
    assert.match((await finds("retrying")).lastError, /^NoProgress/);
    stop.abort();
    await done;
  });
});

test("a scheduler's key has each of its reasons", async (t) => {
  const { store, url, finds } = setUp(t);
  const keys = scheduler(store, "sync");
  const has = (reason) => finds(reason, () => keys.why("a"), "leases_scheduler_status");
  await has("missing");
  await keys.wake("a");
  await has("due");
  await keys.runDue({ stopOnError: true }, async (it) => {
    await it.checkpoint("page-1");
    assert.ok((await has("running")).progressAtMs);
  });
  const { succeededAtMs } = await has("asleep");
  await keys.schedule("a", { at: new Date("2999-01-01") });
  assert.equal((await has("scheduled")).nextAtMs, Date.parse("2999-01-01"));
  await keys.pause("a");
  await has("paused");

  for (const [reason, maxAttempts] of [["retrying"], ["givenUp", 1]]) {
    await Promise.all([keys.resume("a"), keys.wake("a")]);
    await keys.runDue({ ...quiet, maxAttempts, retry: { minMs: 3_600_000 } }, () => Promise.reject(new Error("no")));
    assert.equal((await has(reason)).succeededAtMs, succeededAtMs);
  }
  await keys.resume("a");
  const worker = start(command, ["work", "sync", "--lease-duration", "4s", "--store", url, "--", "sleep", "600"]);
  t.after(worker.kill);
  await until("a run", async () => (await keys.why("a")).reason === "running");
  await worker.kill();
  await has("expired");
  assert.equal(
    JSON.parse(await run(command, ["why", "a", "--scheduler", "sync", "--json", "--store", url])).reason,
    "expired",
  );
});

test("the schema can be run twice, beside a transaction that reads the view, and its grants serve a second role", async (t) => {
  const { schema, pool, url } = setUp(t);
  await server.query("CREATE ROLE first LOGIN; CREATE ROLE second LOGIN");
  const print = (...flags) => run(command, ["schema", "--store", url, ...flags]);
  await server.query(await print("--role", "first"));
  const reader = await pool.connect();
  t.after(() => reader.release(true));
  await reader.query(`BEGIN; TABLE ${schema}.leases_status`);
  await server.query(await print("--role", "first"));
  await reader.query("COMMIT");

  const grants = await print("--role", "second", "--grants-only");
  assert.match(grants, /^(GRANT .* TO "second";\n+)+$/);
  await server.query(grants);
  const store = postgres({ pool: server.pool(t, { user: "second" }), schema, scope: "job" });
  assert.equal(store.grantsSql("second"), grants);
  await share(store, { keys: ["a"] }, (lease) => lease.finish());
});
