import assert from "node:assert/strict";
import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { after, before, describe, test } from "node:test";
import { buckets, directory, Monitor, memory, StoreError, share } from "leasekit";
import { dynamodb } from "leasekit/dynamodb";
import { holder, holderIn, rebucket } from "leasekit/operate";
import { sqlite } from "leasekit/sqlite";
import { startDynoxide, tableName } from "../support/dynoxide.js";
import { root, scratch } from "../support/paths.js";
import { startWorker } from "../support/share.js";
import { until } from "../support/wait.js";

const { keys } = buckets(12);
const options = { keys, leaseDurationMs: 3000, heartbeats: true };

describe("a lookup", { concurrency: true }, () => {
  let dynamo;
  before(async () => {
    dynamo = await startDynoxide();
  });
  after(() => dynamo.stop());

  const stores = {
    SQLite: () => sqlite(join(scratch(), "leases.db")),
    DynamoDB: () => dynamodb({ client: dynamo.client(), table: tableName() }),
  };
  for (const [name, open] of Object.entries(stores)) {
    test(`waits for a missing table, and follows the fleet, on ${name}`, async (t) => {
      const [store, warnings, monitor] = [open(), [], new Monitor()];
      const opening = directory(store, { logger: { warn: (text) => warnings.push(text) } });
      await until("a warning", () => warnings.length > 0);
      assert.match(warnings[0], /waits for the lease table/);

      const workers = { "http://a": startWorker(t, store, { ...options, address: "http://a", monitor }) };
      const routes = await opening;
      t.after(routes.close);
      const knows = (lookup) => keys.every((key) => workers[lookup.holderOf(key)?.address]?.heldKeys().includes(key));
      await until("the first worker", () => knows(routes));
      workers["http://b"] = startWorker(t, store, { ...options, address: "http://b" });
      await until("both workers", () => workers["http://b"].heldKeys().length === 6 && knows(routes) && knows(monitor));
      assert.deepEqual(monitor.heldKeys().sort(), workers["http://a"].heldKeys());
      assert.deepEqual(await holder(store, keys[0]), routes.holderOf(keys[0]));
      assert.equal(routes.holderOf("unknown"), undefined);
      assert.equal(await holder(store, "unknown"), undefined);

      await Promise.all(Object.values(workers).map((worker) => worker.stop()));
      await until("no holder", () => keys.every((key) => !routes.holderOf(key)));
      assert.deepEqual(
        [monitor.holderOf(keys[0]), monitor.heldKeys(), await holder(store, keys[0])],
        [undefined, [], undefined],
      );
    });
  }

  test("makes no request, and needs neither worker rows nor the right to write", async (t) => {
    const store = memory();
    await startWorker(t, store, { keys: ["a"], worker: "plain" }).hold();
    let calls = 0;
    const counted = (method) => (argument) => {
      calls++;
      return store[method](argument);
    };
    const routes = await directory({ scan: counted("scan"), get: counted("get"), write: assert.fail });
    const before = calls;
    for (let n = 0; n < 1000; n++) assert.match(routes.holderOf("a").holder, /^plain#/);
    assert.deepEqual([calls, routes.holderOf("a").address], [before, null]);
    await routes.close();
    assert.equal(routes.holderOf("a"), undefined);
  });

  test("rejects when it is refused or aborted, and creates nothing", async () => {
    const deny = () => Promise.reject(new StoreError("denied", "no Scan"));
    await assert.rejects(directory({ scan: deny, get: deny, write: deny }), { name: "StoreError", kind: "denied" });
    const [path, stop] = [join(scratch(), "absent.db"), new AbortController()];
    const logger = { warn: () => stop.abort(new Error("enough")) };
    await assert.rejects(directory(sqlite(path), { signal: stop.signal, logger }), /enough/);
    assert.ok(!existsSync(path));
  });
});

describe("buckets", () => {
  test("map text as the stored sample does", () => {
    const samples = JSON.parse(readFileSync(join(root, "tests/fixtures/formats/steering/buckets.json"), "utf8"));
    assert.deepEqual(
      samples.map(([count, text]) => [count, text, buckets(count).keyOf(text)]),
      samples,
    );
  });

  test("fill evenly, and one more takes text only for itself", () => {
    const [ten, eleven, counts] = [buckets(10), buckets(11), {}];
    for (let n = 0; n < 20_000; n++) {
      const key = ten.keyOf(`user-${n}`);
      counts[key] = (counts[key] ?? 0) + 1;
      assert.ok([key, "bucket-10"].includes(eleven.keyOf(`user-${n}`)));
    }
    assert.ok(
      ten.keys.every((key) => Math.abs(counts[key] - 2000) < 150),
      JSON.stringify(counts),
    );
  });

  test("of another number are refused by workers, directories and lookups, until it is changed", async (t) => {
    const [store, four, five] = [memory(), buckets(4), buckets(5)];
    const refusal = { constructor: StoreError, kind: "invalid", message: /has 4 buckets, not 5.*rebucket 5/ };
    const worker = startWorker(t, store, { ...options, keys: four.keys });
    await worker.hold(3);
    const weighed = five.keys.map((key) => ({ key, weight: 2 })).reverse();
    for (const keys of [five.keys, () => five.keys, [...five.keys, "other"], weighed]) {
      await assert.rejects(share(store, { ...options, keys }, assert.fail), refusal);
    }
    const routes = await directory(store);
    t.after(routes.close);
    assert.throws(() => routes.holderIn(five, "ada"), refusal);
    assert.throws(() => routes.holderIn(4, "ada"), TypeError);
    await assert.rejects(holderIn(store, five, "ada"), { name: "Refused", message: refusal.message });
    assert.equal(routes.holderIn(four, "ada").holder, (await holderIn(store, four, "ada")).holder);

    await worker.stop();
    assert.ok((await rebucket(store, { buckets: 5, execute: true })).complete);
    await startWorker(t, store, { ...options, keys: five.keys }).hold(4);
    await until("the directory to know", () => {
      try {
        return routes.holderIn(five, "ada");
      } catch {
        return false;
      }
    });
  });

  test("refuse a count that is out of range", () => {
    for (const count of [0, 1.5, -1, 100_001])
      assert.throws(() => buckets(count), { name: "RangeError", message: /1 to 100000/ });
    assert.throws(() => buckets(4).keyOf(7), TypeError);
  });
});
