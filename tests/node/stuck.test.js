// A worker that is stuck says so, and a mistake is named.
import assert from "node:assert/strict";
import { existsSync, renameSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { after, before, describe, test } from "node:test";
import { GaveUp, LeaseLost, lock, Monitor, memory, StoreError, share } from "leasekit";
import { dynamodb } from "leasekit/dynamodb";
import { consume } from "leasekit/kinesis";
import { sqlite } from "leasekit/sqlite";
import { memoryStream } from "leasekit/testing";
import { clientFor, startDynoxide, tableName } from "../support/dynoxide.js";
import { scratch } from "../support/paths.js";
import { dynamoError, startProxy } from "../support/proxy.js";
import { startWorker, tamper } from "../support/share.js";
import { aborted, until } from "../support/wait.js";

const logger = { warn() {} };
const fail = () => assert.fail("the password is wrong");

describe("in memory", { concurrency: true }, () => {
  test("a worker that cannot list its keys is never healthy", async (t) => {
    const signals = [];
    const hang = ({ signal }) => new Promise(() => signals.push(signal));
    for (const [keys, words] of [
      [fail, /password/],
      [() => [""], /index 0/],
      [() => [7], /\[0\]/],
      [hang, /no list came/],
    ]) {
      const monitor = new Monitor();
      const worker = startWorker(t, memory(), { keys, monitor, leaseDurationMs: 200 });
      assert.match((await worker.event("listingFailed")).message, words);
      const { healthy, ready, counts } = monitor.snapshot();
      assert.deepEqual([healthy, ready, counts.failures.listing > 0], [false, false, true]);
    }
    assert.ok(signals[0].aborted);
  });

  test("a bad key in a listing is reported and skipped", async (t) => {
    for (const bad of ["", "k".repeat(1025), null, 7, "\ud800", { key: "b", parent: "good" }]) {
      const worker = startWorker(t, memory(), { keys: () => ["good", bad] });
      assert.equal((await worker.hold()).key, "good");
      assert.match((await worker.event("warning")).message, /index 1|\[1\]/);
    }
  });

  test("a row gets an error's type and code, and its text only by option", async () => {
    const url = "postgres://app:hunter2@db/orders";
    class Refused extends Error {}
    const noteOf = async (error, run, options = {}) => {
      const store = memory();
      await assert.rejects(
        run(store, { ...options, worker: "w", stopOnError: true, logger }, () => Promise.reject(error)),
      );
      const { rows } = await store.scan();
      assert.equal(rows.join().includes("hunter2"), options.storeErrorText === true);
      return JSON.parse(rows[0]).leasekitError.S.replace(/, at \d{4}-[\d-]+T[\d:]+Z on w#\w+$/, "");
    };
    const sharing = (store, options, handler) => share(store, { ...options, keys: ["a"] }, handler);
    const consuming = (store, options, handler) => {
      const stream = memoryStream();
      stream.put("key", "data");
      return consume(store, { ...options, client: stream.client, stream: "s" }, handler);
    };
    for (const run of [sharing, consuming]) {
      assert.equal(await noteOf(new TypeError(url, { cause: { code: "ECONNRESET" } }), run), "TypeError ECONNRESET");
      assert.equal(await noteOf(Object.assign(new Refused(url), { code: url }), run), "Refused");
      assert.equal(await noteOf(url, run), "a thrown string");
      assert.equal(await noteOf(new Error(url), run, { storeErrorText: true }), url);
    }
  });

  test("a worker whose handlers all fail is ready and not healthy", async (t) => {
    const monitor = new Monitor();
    startWorker(t, memory(), { keys: ["a", "b", "c"], monitor }, fail);
    await until("it to fail", () => monitor.snapshot().state === "failing");
    const text = monitor.prometheus({ labels: { fleet: 'a"b' } });
    assert.match(text, /^leasekit_healthy\{fleet="a\\"b"\} 0\n.*^leasekit_ready\S+ 1$/ms);
    assert.match(text, /^leasekit_failures_total\{fleet=.*,kind="handler"\} [3-9]/m);
  });

  test("a batch of jobs ends with the keys that were given up", async () => {
    const options = { keys: ["a", "bad"], maxAttempts: 2, leaseDurationMs: 1000, logger };
    const done = share(memory(), options, (lease) => (lease.key === "bad" ? fail() : lease.finish()));
    await assert.rejects(done, { constructor: GaveUp, keys: ["bad"], message: /"bad" failed with: the password/ });
    await assert.rejects(share(memory(), { maxAttempts: 0 }, fail), /maxAttempts: .*choose 1 or more/);
  });

  test("a scan whose cursor has expired starts over", async (t) => {
    const store = memory();
    let scans = 0;
    const scan = async (after) => {
      if (after === "expired") throw new Error("the cursor has expired");
      return ++scans === 1 ? { rows: [], next: "expired" } : store.scan(after);
    };
    await startWorker(t, { ...store, scan }, { keys: ["a"], leaseDurationMs: 1000 }).hold();
  });

  test("events can be written as JSON", async (t) => {
    const worker = startWorker(t, memory(), { keys: ["a"] }, fail);
    await worker.event("handlerFailed");
    const [acquired, failed] = JSON.parse(JSON.stringify(worker.events));
    assert.deepEqual([acquired.token, failed.error.message], [`${worker.holds[0].token}`, "the password is wrong"]);
  });

  test("the JSON of an error has none of its other members", async (t) => {
    const error = Object.assign(new Error("401"), { code: "DENIED", id: 1n, headers: { authorization: "secret" } });
    const worker = startWorker(t, memory(), { keys: ["a"] }, () => Promise.reject(Object.assign(error, { error })));
    const failed = JSON.parse(JSON.stringify(await worker.event("handlerFailed")));
    assert.deepEqual(failed.error, { name: "Error", message: "401", code: "DENIED" });
  });

  test("a thrown value that cannot be read costs only its own key", async (t) => {
    const { proxy, revoke } = Proxy.revocable({}, {});
    revoke();
    const worker = startWorker(t, memory(), { keys: ["a"], leaseDurationMs: 1000 }, () => Promise.reject(proxy));
    await worker.hold(1);
    assert.doesNotMatch(JSON.stringify(worker.events), /engineFailed/);
  });

  test("one monitor for two workers gets a warning", async (t) => {
    const monitor = new Monitor();
    const workers = ["a", "b"].map((key) => startWorker(t, memory(), { keys: [key], monitor }));
    await Promise.all(workers.map((worker) => worker.hold()));
    assert.match(workers.flatMap(({ warnings }) => warnings).join("\n"), /^two workers have one Monitor[^\n]*$/);
  });
});

test("the signals fire when the machine wakes, long before any timer", async (t) => {
  const options = { leaseDurationMs: 3_600_000, logger };
  const lease = await startWorker(t, memory(), { keys: ["a"], ...options }).hold();
  const turn = await lock(memory(), "a", options).acquire();
  const now = Date.now;
  t.mock.method(Date, "now", () => now() + 7_200_000);
  assert.ok((await aborted(lease.signal)) instanceof LeaseLost);
  await aborted(turn.signal);
  await turn.release().catch(() => {});
});

test("a SQLite file that is removed or replaced acknowledges nothing more, and can be opened anew", async (t) => {
  for (const spoil of [
    (path) => ["", "-wal", "-shm"].map((end) => rmSync(path + end)),
    (path) => [writeFileSync(`${path}.new`, ""), renameSync(`${path}.new`, path)],
  ]) {
    const path = join(scratch(), "leases.db");
    const store = sqlite(path);
    const worker = startWorker({ after() {} }, store, { keys: ["a"], leaseDurationMs: 1000 });
    const lease = await worker.hold();
    spoil(path);
    await assert.rejects(lease.checkpoint("lost"), LeaseLost);
    await assert.rejects(worker.done, { constructor: StoreError, message: /removed or replaced/ });
    await startWorker(t, store, { keys: ["a"] }).hold();
  }
});

describe("on DynamoDB", { concurrency: true }, () => {
  let dynamo;
  before(async () => {
    dynamo = await startDynoxide();
  });
  after(() => dynamo.stop());

  test("a table or a file that is created is announced once, and can be forbidden", async (t) => {
    const [client, table, path] = [dynamo.client(), tableName(), join(scratch(), "leases.db")];
    for (const open of [(create) => dynamodb({ client, table, create }), (create) => sqlite({ path, create })]) {
      await assert.rejects(share(open(false), { keys: ["a"] }, fail), { kind: "missingTable" });
      await assert.rejects(lock(open(false), "a").acquire(), { kind: "missingTable" });
      assert.ok(!existsSync(path));
      const said = [];
      const logger = { warn() {}, info: (line) => said.push(line) };
      for (const key of ["a", "b"]) await startWorker(t, open(true), { keys: [key], logger }).hold();
      assert.equal(said.filter((line) => line.startsWith("created the")).length, 1);
    }
  });

  test("a lock can follow keys into one table", async (t) => {
    const store = dynamodb({ client: dynamo.client(), table: tableName() });
    await startWorker(t, store, { keys: ["a"] }).hold();
    const turn = await lock(store, "report").acquire();
    assert.ok(turn.held);
    await turn.release();
  });

  test("a table that is deleted ends the holds, and then the worker", async () => {
    const TableName = tableName();
    const store = dynamodb({ client: dynamo.client(), table: TableName });
    const worker = startWorker({ after() {} }, store, { keys: ["a"], leaseDurationMs: 1000 });
    const lease = await worker.hold();
    await dynamo.call("DeleteTable", { TableName });
    await assert.rejects(worker.done, { kind: "missingTable" });
    assert.ok(!lease.held);
  });

  test("every throttle is counted, although the client would retry", async (t) => {
    const [proxy, monitor] = [await startProxy(t, dynamo.endpoint), new Monitor()];
    const store = dynamodb({ client: clientFor(proxy.endpoint), table: tableName() });
    const worker = startWorker(t, store, { keys: ["a"], monitor, leaseDurationMs: 60_000 });
    const lease = await worker.hold();
    let left = 2;
    proxy.intercept = ({ operation, forward }) =>
      operation === "UpdateItem" && left-- > 0 ? dynamoError("ThrottlingException", "no") : forward();
    await lease.checkpoint("1");
    assert.equal(monitor.snapshot().counts.throttled, 2);
    assert.match(worker.warnings[0], /^throttled/);

    left = 2;
    await tamper(store, "b", { other: { text: "callers keep the client's retries" } });
  });

  test("a lock rides out transactions that conflict with most of its renewals", async (t) => {
    const proxy = await startProxy(t, dynamo.endpoint);
    const store = dynamodb({ client: clientFor(proxy.endpoint), table: tableName() });
    const turn = await lock(store, "a", { leaseDurationMs: 5000, logger }).acquire();
    let writes = 0;
    proxy.intercept = ({ operation, forward }) =>
      operation === "UpdateItem" && ++writes % 10 < 8 ? dynamoError("TransactionConflictException", "no") : forward();
    await until("four renewals", () => writes >= 19);
    assert.ok(turn.held && !turn.signal.aborted);
    await turn.release();
  });

  test("a mock is named as the cause", async () => {
    const client = Object.assign(dynamo.client(), { send: async () => ({}) });
    await assert.rejects(share(dynamodb({ client, table: "leases" }), {}, fail), /no mock, and install one version/);
  });

  test("so is a client from an older copy of the SDK, which lacks a setting that the commands need", async () => {
    const inner = dynamo.client();
    delete inner.config.endpointProvider;
    const client = { config: inner.config, send: (...args) => inner.send(...args) };
    await assert.rejects(share(dynamodb({ client, table: "leases" }), {}, fail), /no mock, and install one version/);
  });
});
