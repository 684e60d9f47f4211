import assert from "node:assert/strict";
import { join } from "node:path";
import { after, describe, test } from "node:test";
import { CheckpointRefused, LeaseLost, lock } from "leasekit";
import { rewind, status } from "leasekit/operate";
import { postgres } from "leasekit/postgres";
import { root } from "../../support/paths.js";
import { run } from "../../support/processes.js";
import { startRelay } from "../../support/relay.js";
import { startWorker } from "../../support/share.js";
import { aborted, sleep, until } from "../../support/wait.js";
import { createTables } from "./fence-mutants.js";
import { newSchema, startPostgres, urlAt } from "./server.js";

const server = await startPostgres();
after(server.stop);
const options = { keys: ["a"], leaseDurationMs: 3000 };
/** For holds that must last, however busy the machine is. */
const patient = { ...options, leaseDurationMs: 10_000 };
const checkpoints = async (store) => (await status(store)).leases.map((lease) => lease.checkpoint);

async function setUp(t, at) {
  const [pool, schema] = [server.pool(t, { at }), newSchema()];
  const connect = async () => {
    const client = (await pool.connect()).on("error", () => {});
    t.after(() => client.release(true));
    return client;
  };
  const store = postgres({ pool, schema, scope: "leases" });
  await createTables(server, store);
  return { schema, store, client: await connect(), connect };
}

/** A holder of "a" that can be cut off from its leases, while its transactions go on. */
async function cutOffLater(t, schema) {
  const relay = await startRelay(server.port);
  const worker = startWorker(
    t,
    postgres({ pool: server.pool(t, { at: relay.port }), schema, scope: "leases" }),
    options,
  );
  t.after(relay.stop);
  return { lease: await worker.hold(), cut: relay.cut };
}

for (const [route, at] of Object.entries(server.routes)) {
  describe(route, { concurrency: true }, () => {
    for (const level of ["READ COMMITTED", "REPEATABLE READ", "SERIALIZABLE"]) {
      const begin = `BEGIN ISOLATION LEVEL ${level}; SELECT 1`;

      test(`${level}: a transaction outlasts renewals and other keys' commits, and only a commit counts`, async (t) => {
        const { store, client, connect } = await setUp(t, at);
        const worker = startWorker(t, store, { ...patient, keys: ["a", "b"], heartbeats: false });
        await worker.hold(1);
        const [[a, b], other] = [worker.holds.toSorted((x, y) => x.key.localeCompare(y.key)), await connect()];
        await client.query(begin);
        const before = await store.get("a");
        await until("a renewal", async () => (await store.get("a")) !== before);
        await store.checkpointIn(client, a, "1");
        await store.checkpointIn(client, a, "2");
        await other.query(begin);
        await store.checkpointIn(other, b, "other");
        await other.query("COMMIT");
        const during = await store.get("a");
        await until("a renewal", async () => (await store.get("a")) !== during);
        assert.deepEqual(await checkpoints(store), [null, "other"]);
        await client.query("COMMIT");
        await client.query(begin);
        await store.checkpointIn(client, a, "3");
        await client.query("ROLLBACK");
        await b.checkpoint("plain");
        assert.deepEqual(await checkpoints(store), ["2", "plain"]);
      });

      test(`${level}: an open transaction delays no takeover, and cannot commit after it`, async (t) => {
        const { schema, store, client } = await setUp(t, at);
        const { lease, cut } = await cutOffLater(t, schema);
        await client.query(`BEGIN; CREATE TABLE ${schema}.effects (n integer)`);
        await store.checkpointIn(client, lease, "committed");
        await client.query("COMMIT");
        await client.query(`${begin}; INSERT INTO ${schema}.effects VALUES (1)`);
        await store.checkpointIn(client, lease, "late");
        cut();
        assert.equal((await startWorker(t, store, options).hold()).cursor, "committed");
        await assert.rejects(client.query("COMMIT"), { code: level === "READ COMMITTED" ? "LK001" : "40001" });
        assert.deepEqual(await server.query(`TABLE ${schema}.effects`), []);
        await client.query(begin);
        await assert.rejects(store.checkpointIn(client, lease, "later"), LeaseLost);
      });
    }

    test("a turn fences a transaction in Rust", () =>
      run(join(root, "target/programs/examples/copier"), ["fence", urlAt(at), newSchema()]));

    test("a turn fences a transaction in Node, and there must be one", async (t) => {
      const { store, client } = await setUp(t, at);
      const mutex = lock(store, "report");
      const turn = await mutex.acquire();
      await assert.rejects(store.checkpointIn(client, turn), { constructor: CheckpointRefused, message: /BEGIN/ });
      await assert.rejects(store.checkpointIn(server.pool(t, { at }), turn), CheckpointRefused);
      await client.query("BEGIN");
      await store.checkpointIn(client, turn);
      await client.query("COMMIT; BEGIN");
      await store.checkpointIn(client, turn);
      await mutex.release();
      await assert.rejects(client.query("COMMIT"), { code: "LK001" });
      await client.query("BEGIN");
      await assert.rejects(store.checkpointIn(client, turn), LeaseLost);
    });
  });
}

describe("a checkpoint in a transaction", { concurrency: true }, () => {
  test("that is checked early holds up its key for a limited time", async (t) => {
    const { schema, store, client } = await setUp(t);
    const { lease, cut } = await cutOffLater(t, schema);
    await client.query("BEGIN; SET CONSTRAINTS ALL IMMEDIATE");
    await store.checkpointIn(client, lease, "never");
    cut();
    const next = startWorker(t, store, options);
    // The first claims meet the lock.
    await client.query("SELECT pg_sleep(3)");
    assert.equal((await next.hold()).cursor, undefined);
    await assert.rejects(client.query("COMMIT"));
  });

  test("that is still committing when its handler returns does not strand the key", async (t) => {
    const { store, client } = await setUp(t);
    const worker = startWorker(t, store, options, async (lease) => {
      if (lease.cursor) return aborted(lease.signal);
      await client.query("BEGIN; SET CONSTRAINTS ALL IMMEDIATE");
      await store.checkpointIn(client, lease, "slow");
      client.query("SELECT pg_sleep(2); COMMIT");
    });
    assert.equal((await worker.hold(1)).cursor, "slow");
  });

  test("can be made while winding up, and is where the next holder starts", async (t) => {
    const { store, connect } = await setUp(t);
    const both = { ...patient, keys: ["a", "b"] };
    const first = startWorker(t, store, both, async (lease) => {
      if ((await aborted(lease.signal)).reason !== "handoff") return;
      const client = await connect();
      await client.query("BEGIN");
      await store.checkpointIn(client, lease, "last");
      await sleep(100);
      await client.query("COMMIT");
    });
    await first.hold(1);
    assert.equal((await startWorker(t, store, both).hold()).cursor, "last");
  });

  test("is seen and undone by a rewind, which ends the transactions of that hold", async (t) => {
    const { store, client } = await setUp(t);
    const worker = startWorker(t, store, options);
    const lease = await worker.hold();
    await client.query("BEGIN");
    await store.checkpointIn(client, lease, "9");
    await client.query("COMMIT; BEGIN");
    await store.checkpointIn(client, lease, "10");
    assert.match(JSON.stringify(await rewind(store, { key: "a", to: { checkpoint: "3" } })), /"9"/);
    await rewind(store, { key: "a", to: { checkpoint: "3" }, execute: true });
    await assert.rejects(client.query("COMMIT"), { code: "LK001" });
    await until("a hold from the new checkpoint", () => worker.holds.at(-1).cursor === "3");
  });
});

test("a session that turns triggers off is checked and checkpointed too", async (t) => {
  const { store, client } = await setUp(t);
  const lease = await startWorker(t, store, patient).hold();
  await client.query("BEGIN; SET LOCAL session_replication_role = replica");
  await store.checkpointIn(client, lease, "1");
  await client.query("COMMIT");
  assert.deepEqual(await checkpoints(store), ["1"]);
});
