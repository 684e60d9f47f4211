import assert from "node:assert/strict";
import { join } from "node:path";
import { after, before, describe, test } from "node:test";
import { memory, share } from "leasekit";
import { dynamodb } from "leasekit/dynamodb";
import { doctor, rescue, status } from "leasekit/operate";
import { plan } from "leasekit/plan";
import { sqlite } from "leasekit/sqlite";
import { startDynoxide, tableName } from "../support/dynoxide.js";
import { scratch } from "../support/paths.js";
import { itemOf, startWorker } from "../support/share.js";
import { sleep, until } from "../support/wait.js";

const leaseDurationMs = 3000;
const keys = Array.from({ length: 12 }, (_, n) => `key-${n}`);
const options = { keys, leaseDurationMs, heartbeats: true };

const holding = (worker, count) => until(`${count} holds`, () => worker.heldKeys().length === count);

/** A user's own store, each of whose tables can be switched off. */
function switched(inner) {
  const down = { leases: false, workers: false };
  const wrap = (table, name) => {
    const call = (method) => (argument) => (down[name] ? Promise.reject(new Error("down")) : table[method](argument));
    return { scan: call("scan"), get: call("get"), write: call("write") };
  };
  return { down, ...wrap(inner, "leases"), workerRows: () => wrap(inner.workerRows(), "workers") };
}

describe("heartbeats", { concurrency: true }, () => {
  let dynamo;
  before(async () => {
    dynamo = await startDynoxide();
  });
  after(() => dynamo.stop());

  const stores = {
    memory,
    SQLite: () => sqlite(join(scratch(), "leases.db")),
    DynamoDB: () => dynamodb({ client: dynamo.client(), table: tableName() }),
  };
  for (const [name, open] of Object.entries(stores)) {
    test(`keep keys that are never renewed, and hand them over with their checkpoints, on ${name}`, async (t) => {
      const store = open();
      const first = startWorker(t, store, { ...options, worker: "first" });
      await holding(first, 12);
      await Promise.all(first.holds.map((lease) => lease.checkpoint(`at ${lease.key}`)));
      const row = await itemOf(store, "key-0");
      await sleep(1.5 * leaseDurationMs);
      assert.deepEqual([await itemOf(store, "key-0"), first.holds.length, first.heldKeys().length], [row, 12, 12]);

      const second = startWorker(t, store, { ...options, worker: "second" });
      await holding(second, 6);
      const { workers, leases } = await status(store, { leaseDurationMs });
      assert.deepEqual(
        workers.map(({ held, heartbeats, live }) => [held, heartbeats, live]),
        Array(2).fill([6, true, true]),
      );
      assert.ok(leases.every(({ state, long }) => state === "held" && long));

      await first.stop();
      await holding(second, 12);
      assert.ok(second.holds.every(({ key, cursor }) => cursor === `at ${key}`));
      await second.stop();
      await holding(startWorker(t, store, { keys, leaseDurationMs }), 12);
    });
  }

  test("are off by default, and no second table is made", async (t) => {
    const table = tableName();
    await holding(startWorker(t, dynamodb({ client: dynamo.client(), table }), { keys, leaseDurationMs }), 12);
    await assert.rejects(dynamo.items(`${table}-leasekit`), /ResourceNotFound/);
  });

  test("name what they lack", async () => {
    const { workerRows, ...plain } = switched(memory());
    await assert.rejects(share(plain, options, assert.fail), { constructor: TypeError, message: /workerRows/ });
    await assert.rejects(share({ ...plain, workerRows: () => 7 }, options, assert.fail), /workerRows gave/);
    await assert.rejects(share(memory(), { ...options, leaseDurationMs: 7_200_000 }, assert.fail), /heartbeats/);
    await assert.rejects(share(memory(), { ...options, heartbeats: "yes" }, assert.fail), /heartbeats/);

    const table = await dynamo.loadTable();
    const store = dynamodb({ client: dynamo.client(), table, create: false });
    await assert.rejects(share(store, options, assert.fail), { message: new RegExp(`${table}-leasekit`) });
  });

  for (const [side, words] of Object.entries({ leases: /lease table/, workers: /worker rows/ })) {
    test(`a worker that is cut off from the ${side} stops, says so and comes back`, async (t) => {
      const store = switched(memory());
      const worker = startWorker(t, store, options);
      await holding(worker, 12);
      store.down[side] = true;
      assert.match((await worker.event("lapsed")).cause, words);
      assert.ok(worker.holds.every(({ held, signal }) => !held && signal.aborted));
      assert.ok(worker.warnings.some((text) => words.test(text)));
      store.down[side] = false;
      await worker.event("rejoined");
      await holding(worker, 12);
    });
  }

  test("the leases of a dead fleet are stranded until a rescue", async (t) => {
    const table = tableName();
    const store = dynamodb({ client: dynamo.client(), table });
    await store.open();
    await store.workerRows().open();
    const doomed = switched(store);
    await holding(startWorker(t, doomed, options), 12);
    Object.assign(doomed.down, { leases: true, workers: true });

    const scan = async (name) => ({ Items: await dynamo.items(name) });
    const reasons = ({ waiting }) => [...new Set(waiting.map(({ reason }) => reason))];
    const question = { table, worker: "edge", rows: [await scan(table), await scan(`${table}-leasekit`)] };
    assert.deepEqual(reasons(plan({ ...question, rows: question.rows[0] })), ["needsWorkerRows"]);
    assert.deepEqual(reasons(plan({ ...question, memo: plan(question).memo, now: Date.now() + 60_000 })), ["stranded"]);

    const heir = startWorker(t, store, { keys, leaseDurationMs });
    const finding = (await doctor(store, { leaseDurationMs })).findings.find(({ kind }) => kind === "stranded");
    assert.match(finding.remedy, /leasekit rescue/);
    const outcomes = async (execute) => (await rescue(store, { execute })).changes.map(({ outcome }) => outcome);
    assert.deepEqual([await outcomes(false), heir.holds], [Array(12).fill("planned"), []]);
    assert.deepEqual(await outcomes(true), Array(12).fill("changed"));
    await holding(heir, 12);
  });
});
