import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { after, describe, test } from "node:test";
import { election, lock, share } from "leasekit";
import { status } from "leasekit/operate";
import { postgres } from "leasekit/postgres";
import { checkConformance } from "leasekit/store";
import { root } from "../../support/paths.js";
import { run } from "../../support/processes.js";
import { startWorker, tamper } from "../../support/share.js";
import { until } from "../../support/wait.js";
import { newSchema, startPostgres, urlAt } from "./server.js";

const server = await startPostgres({ settings: { synchronous_commit: "off" } });
after(server.stop);
const copier = join(root, "target/programs/examples/copier");
const options = { keys: ["a"], leaseDurationMs: 3000 };
const finish = (lease) => lease.finish();

for (const [route, at] of Object.entries(server.routes)) {
  describe(route, () => {
    test("the store conforms in Node", (t) =>
      checkConformance(postgres({ pool: server.pool(t, { at }), schema: newSchema(), scope: "leases" })));

    test("the store conforms in Rust", () => run(copier, ["conform", urlAt(at), newSchema()]));

    test("twenty workers create the tables at once, and one says so", async (t) => {
      const [schema, news] = [newSchema(), []];
      const stores = Array.from({ length: 20 }, () =>
        postgres({ pool: server.pool(t, { at }), schema, scope: "leases" }),
      );
      await Promise.all(stores.map((store) => store.open({ logger: { info: (text) => news.push(text) } })));
      assert.deepEqual(news, [`created the PostgreSQL table "leases" in the schema "${schema}"`]);
    });

    test("two workers share keys with heartbeats, beside a lock and an election", async (t) => {
      const store = postgres({ pool: server.pool(t, { at }), schema: newSchema(), scope: "leases" });
      const keys = Array.from({ length: 300 }, (_, n) => `key-${n}`);
      const workers = [1, 2].map((capacity) => startWorker(t, store, { ...options, keys, capacity }));
      await until("shares by capacity", () => workers[1].heldKeys().length > 180 && workers[0].heldKeys().length > 90);
      assert.equal(await lock(store, "report").run(() => "ran"), "ran");
      const mayor = election(store, "mayor", { value: "me" });
      await mayor.campaign();
      assert.equal((await election(store, "mayor").leader()).value, "me");
      await mayor.resign();
    });
  });
}

test("the store conforms where transactions are serializable by default", (t) => {
  const pool = server.pool(t, { options: "-c default_transaction_isolation=serializable" });
  return checkConformance(postgres({ pool, schema: newSchema(), scope: "leases" }));
});

test("names stay text, and scopes stay apart", async (t) => {
  const [pool, odd] = [server.pool(t), `$body$ "é'; --\\ @_x $$ %s`];
  const [store, other] = [odd, "other"].map((scope) => postgres({ pool, schema: odd, table: odd, scope }));
  await share(store, { keys: [odd] }, async (lease) => {
    const client = await pool.connect();
    await client.query("BEGIN");
    await store.checkpointIn(client, lease, `${odd}\0\u0001`);
    await client.query("COMMIT");
    client.release();
    await lease.finish();
  });
  const { leases } = await status(store);
  assert.deepEqual(
    leases.map(({ key, checkpoint }) => [key, checkpoint]),
    [[odd, `${odd}\0\u0001`]],
  );
  assert.deepEqual((await other.scan()).rows, []);
  assert.throws(() => postgres({ pool, table: "x".repeat(53) }), /give it 1 to 52 bytes/);
  assert.throws(() => postgres({ pool: "postgres://" }), /a Pool from the package pg/);
});

test("a user with the least grants can work, and one without them learns the remedy", async (t) => {
  await server.query("CREATE ROLE app LOGIN");
  const [pool, schema] = [server.pool(t, { user: "app" }), newSchema()];
  const store = postgres({ pool, schema, scope: "leases" });
  await assert.rejects(share(store, options, finish), { kind: "denied", message: /leasekit schema/ });
  await assert.rejects(share(postgres({ pool, schema, scope: "leases", create: false }), options, finish), {
    kind: "missingTable",
  });
  await server.query(store.schemaSql("app"));
  await checkConformance(store);
  await share(store, options, async (lease) => {
    const client = await pool.connect();
    await client.query("BEGIN");
    await store.checkpointIn(client, lease, "7");
    await client.query("COMMIT");
    client.release();
    await lease.finish();
  });
  const rows = await server.query(
    `SELECT key, checkpoint, finished FROM ${schema}.leases_status WHERE scope = 'leases'`,
  );
  assert.deepEqual(rows, [{ key: "a", checkpoint: "7", finished: true }]);
});

test("another application's table, and a later format, are refused and left alone", async (t) => {
  const [pool, schema] = [server.pool(t), newSchema()];
  await server.query(`CREATE SCHEMA ${schema}; CREATE TABLE ${schema}.leases AS SELECT 1 AS flat`);
  await assert.rejects(postgres({ pool, schema, scope: "leases" }).open(), {
    kind: "invalid",
    message: /choose another name/,
  });
  assert.deepEqual(await server.query(`TABLE ${schema}.leases`), [{ flat: 1 }]);
  await server.query(`CREATE FUNCTION ${schema}.later_format() RETURNS integer LANGUAGE sql AS 'SELECT 2'`);
  await assert.rejects(postgres({ pool, schema, table: "later" }).open(), /has format 2.*upgrade leasekit/);
});

test("the stored sample opens, and its holder's last transaction counts", async (t) => {
  await server.query(readFileSync(join(root, "tests/fixtures/formats/postgres/dump.sql"), "utf8"));
  const [store, cursors] = [postgres({ pool: server.pool(t), schema: "sample", scope: "leases", create: false }), {}];
  await share(store, { ...options, keys: ["plain", "transacted"] }, (lease) => {
    cursors[lease.key] = lease.cursor;
    return lease.finish();
  });
  assert.deepEqual(cursors, { plain: "page-3", transacted: "page-9" });
  // The sample has no tables for schedulers.
  await checkConformance(Object.assign(store, { schedulerRows: undefined }));
});

test("writes that are due together share a round trip", async (t) => {
  let trips = 0;
  const pool = server.pool(t).on("connect", (client) => client.connection.on("readyForQuery", () => trips++));
  const store = postgres({ pool, schema: newSchema(), scope: "leases" });
  await store.open();
  trips = 0;
  await Promise.all(Array.from({ length: 100 }, (_, n) => tamper(store, `key-${n}`, { note: { text: "x" } })));
  assert.deepEqual([trips, (await store.scan()).rows.length], [2, 100]);
});

test("a crash loses no acknowledged write; a replica is named, and its promotion is waited out", async (t) => {
  const [pool, schema] = [server.pool(t), newSchema()];
  const store = postgres({ pool, schema, scope: "leases" });
  const worker = startWorker(t, store, options);
  await (await worker.hold()).checkpoint("before");
  await server.restart({ asReplica: true });
  await until(
    () => `a warning among ${worker.warnings}`,
    () => worker.warnings.some((text) => /read-only/.test(text)),
  );
  await assert.rejects(share(postgres({ pool, schema, scope: "leases" }), options, finish), /connect to the primary/);
  await until("the loss", () => worker.heldKeys().length === 0);
  await server.query("SELECT pg_promote()");
  assert.equal((await worker.hold(1)).cursor, "before");
});

test("a write that no synchronous replica has is not acknowledged when statement_timeout ends the wait", async (t) => {
  const primary = await startPostgres();
  t.after(primary.stop);
  const schema = newSchema();
  await postgres({ pool: primary.pool(t), schema, scope: "leases" }).open();
  await primary.query("ALTER SYSTEM SET synchronous_standby_names = 'absent'");
  await primary.restart();
  const store = postgres({ pool: primary.pool(t, { statement_timeout: 2000 }), schema, scope: "leases" });
  await assert.rejects(tamper(store, "a", { note: { text: "x" } }), /synchronous replica may lack this write/);
});
