import assert from "node:assert/strict";
import { join } from "node:path";
import { after, test } from "node:test";
import { postgres } from "leasekit/postgres";
import { scheduler } from "leasekit/scheduler";
import { root } from "../../support/paths.js";
import { run } from "../../support/processes.js";
import { inAnHour, inState, runAll, startRunning, testScheduler } from "../../support/scheduler.js";
import { aborted, until } from "../../support/wait.js";
import { newSchema, startPostgres, urlAt } from "./server.js";

const server = await startPostgres();
after(server.stop);

for (const [route, at] of Object.entries(server.routes)) {
  testScheduler(route, (t) => postgres({ pool: server.pool(t, { at }), schema: newSchema() }));
}

function setUp(t, config) {
  const [pool, schema] = [server.pool(t, config), newSchema()];
  const store = postgres({ pool, schema });
  /** Runs `work` in a transaction, and ends that with `end`. */
  const transaction = async (work, { end = "COMMIT", level = "READ COMMITTED" } = {}) => {
    const client = await pool.connect();
    try {
      await client.query(`BEGIN ISOLATION LEVEL ${level}`);
      await work(client);
      await client.query(end);
    } finally {
      await client.query("ROLLBACK");
      client.release();
    }
  };
  return { pool, schema, store, keys: scheduler(store, "sync"), transaction };
}

test("a wake or a timer in a transaction counts only if that commits, and keeps its place among other calls", async (t) => {
  const { pool, keys, transaction } = setUp(t);
  const later = inAnHour();
  await transaction((client) => keys.wakeIn(client, "lost"), { end: "ROLLBACK" });
  await transaction(async (client) => {
    await keys.wakeIn(client, ["kept", "it's\u0000", "removed"]);
    await keys.scheduleIn(client, ["timer", "replaced"], { every: "1h" });
    await keys.scheduleIn(client, "timer", { at: later });
    assert.deepEqual(await runAll(keys), []);
  });
  await keys.schedule("replaced", { at: later });
  await keys.remove("removed");
  assert.deepEqual((await runAll(keys)).map((it) => it.key).sort(), ["it's\u0000", "kept"]);
  assert.deepEqual([(await keys.get("timer")).nextAt, (await keys.get("replaced")).nextAt], [later, later]);

  const client = await pool.connect();
  await assert.rejects(keys.wakeIn(client, "a"), /in no transaction; give the one on which you have sent BEGIN/);
  client.release();
  await assert.rejects(keys.wakeIn(pool, "a"), /and not its pool/);
});

test("a new zone keeps the run that the old one owes, and adds none", async (t) => {
  const { keys, schema } = setUp(t);
  const [cron, missed] = ["0 9 29 2 *", new Date("2024-02-29T09:00Z")];
  await keys.schedule(["late", "punctual"], { cron });
  const times = { timerAt: { N: String(+missed) }, lookAt: { N: String(+missed) } };
  await server.query(`UPDATE ${schema}.leases_scheduler SET item = item || $1 WHERE key = 'late'`, [times]);
  await keys.schedule(["late", "punctual"], { cron, timeZone: "Asia/Tokyo" });
  assert.deepEqual(
    (await runAll(keys)).map((run) => [run.key, run.scheduledFor]),
    [["late", missed]],
  );
  assert.match((await keys.get("late")).nextAt.toISOString(), /-02-29T00:00:00/);
});

test("a full inbox is delivered before a later call", async (t) => {
  const { keys, transaction } = setUp(t);
  await transaction((client) =>
    keys.wakeIn(
      client,
      Array.from({ length: 4500 }, (_, index) => `key-${index}`),
    ),
  );
  assert.equal((await keys.status()).due.count, 4500);
});

test("serializable transactions that wake one running key conflict with nothing", async (t) => {
  const { keys, transaction } = setUp(t);
  const worker = startRunning(t, keys, {}, (run) => worker.runs.length === 1 && aborted(run.signal));
  await keys.wake("a");
  const first = await worker.run();
  const level = "SERIALIZABLE";
  await transaction(
    async (outer) => {
      await keys.wakeIn(outer, "a");
      await transaction((inner) => keys.wakeIn(inner, "a"), { level });
      await keys.get("a");
      await first.checkpoint("the holder's writes go on");
    },
    { level },
  );
  assert.ok((await keys.get("a")).nextAt);
});

for (const level of ["READ COMMITTED", "REPEATABLE READ", "SERIALIZABLE"]) {
  test(`${level}: a checkpoint in a transaction commits beside wakes and renewals, and the next run resumes from it`, async (t) => {
    const { store, keys, transaction } = setUp(t);
    await keys.wake("a");
    const handler = (run) =>
      run.cursor ||
      transaction(
        async (client) => {
          await store.checkpointIn(client, run, "1");
          await keys.wake("a");
          const { deadline } = run;
          await until("a renewal", () => run.deadline > deadline);
        },
        { level },
      );
    const runs = await runAll(keys, handler, { leaseDurationMs: 1500, stopOnError: true });
    assert.deepEqual(
      runs.map((it) => [it.attempt, it.cursor]),
      [
        [1, undefined],
        [1, "1"],
      ],
    );
  });
}

test("a run whose transaction was rolled back in silence has failed", async (t) => {
  const { store, keys, transaction } = setUp(t);
  await keys.wake("a");
  await runAll(keys, (run) => {
    run.runAgainAt(inAnHour());
    return transaction(async (client) => {
      await store.checkpointIn(client, run, "1");
      await client.query("SELECT 1 / 0").catch(() => {});
    });
  });
  const { state, cursor, lastRun } = await keys.get("a");
  assert.deepEqual([state, cursor], ["retrying", undefined]);
  assert.match(lastRun.error, /^OutOfStep/);
});

for (const [what, ...cursor] of [["a checkpoint", "1"], ["a fence"]]) {
  test(`a transaction with ${what} cannot commit once a later run has begun`, async (t) => {
    const { pool, store, keys } = setUp(t);
    const client = await pool.connect();
    t.after(() => client.release());
    await keys.wake("a");
    await runAll(keys, async (run) => {
      await client.query("BEGIN");
      await store.checkpointIn(client, run, ...cursor);
      run.runAgainAt(inAnHour());
    });
    await keys.resume("a");
    await keys.wake("a");
    await runAll(keys, () => assert.rejects(client.query("COMMIT"), { code: "LK001" }), { stopOnError: true });
    assert.equal((await inState(keys, "a", "asleep")).cursor, undefined);
  });
}

test("a run that has completed lets no transaction commit, and one that is committing holds up no other key", async (t) => {
  const { pool, store, keys } = setUp(t);
  const [late, early] = [await pool.connect(), await pool.connect()];
  t.after(() => [late, early].map((client) => client.release()));
  const worker = startRunning(t, keys, {}, async (run) => {
    const client = { late, early }[run.key];
    await client?.query("BEGIN");
    if (client) await store.checkpointIn(client, run);
    if (client === early) await client.query("SET CONSTRAINTS ALL IMMEDIATE");
  });
  await keys.wake(["late", "early"]);
  await inState(keys, "late", "asleep");
  await assert.rejects(late.query("COMMIT"), { code: "LK001" });

  await keys.wake("other");
  await inState(keys, "other", "asleep");
  assert.equal((await keys.get("early")).state, "running");
  await early.query("COMMIT");
  await inState(keys, "early", "asleep");
  await worker.stop();
});

test("a wake or a timer in a transaction needs no other connection", async (t) => {
  const { pool, schema, store, keys } = setUp(t);
  await pool.query(`CREATE ROLE lonely LOGIN CONNECTION LIMIT 1; ${store.schemaSql("lonely")}`);
  const own = server.pool(t, { user: "lonely" });
  const [limited, client] = [scheduler(postgres({ pool: own, schema }), "sync"), await own.connect()];
  t.after(() => client.release());
  await client.query("BEGIN");
  await limited.wakeIn(client, "woken");
  await limited.scheduleIn(client, "often", { every: "1h" });
  await limited.scheduleIn(client, "leap", { cron: "0 9 29 2 *", timeZone: "Asia/Tokyo" });
  await client.query("COMMIT");
  assert.deepEqual((await runAll(keys)).map((it) => it.key).sort(), ["often", "woken"]);
  assert.match((await keys.get("leap")).nextAt.toISOString(), /-02-29T00:00:00/);
});

test("a change never commits without its wake, if a refusal is swallowed or the wake is not awaited", async (t) => {
  const { keys, transaction } = setUp(t);
  for (const wrong of ["", undefined]) {
    await transaction(async (client) => {
      await assert.rejects(keys.wakeIn(client, ["a", wrong]));
      await assert.rejects(client.query("SELECT 1"), { code: "25P02" });
    });
  }
  await transaction((client) => keys.wakeIn(client, "first"));
  await transaction((client) => void keys.wakeIn(client, "unawaited"));
  assert.deepEqual((await runAll(keys)).map((it) => it.key).sort(), ["first", "unawaited"]);
});

test("a role or a session that only reads gets a status", async (t) => {
  const { pool, schema, keys } = setUp(t);
  await keys.wake("a");
  await pool.query("CREATE ROLE reader LOGIN IN ROLE pg_read_all_data");
  for (const config of [{ user: "reader" }, { options: "-c default_transaction_read_only=on" }]) {
    const reading = scheduler(postgres({ pool: server.pool(t, config), schema }), "sync");
    assert.equal((await reading.status()).due.count, 1);
  }
});

test("scopes and names keep schedulers apart", async (t) => {
  const { pool, schema, store, keys } = setUp(t);
  await keys.wake("a");
  for (const other of [scheduler(store, "mail"), scheduler(postgres({ pool, schema, scope: "shop" }), "sync")]) {
    assert.deepEqual(await runAll(other), []);
  }
});

test("a worker listens on a direct connection, and leaves no listener in a pooler", async (t) => {
  for (const [route, at] of Object.entries(server.routes)) {
    const clients = [];
    const { pool, schema, keys } = setUp(t, { at });
    pool.on("connect", (client) => clients.push(client));
    const heard = [];
    const worker = startRunning(t, keys, {}, () => {});
    await keys.wake("a");
    await inState(keys, "a", "asleep");
    for (const client of clients) client.on("notification", ({ payload }) => heard.push(payload));
    await scheduler(postgres({ pool: server.pool(t), schema }), "sync").wake("b");
    await worker.run(1);
    const channels = await Promise.all(
      clients.map((client) => client.query("SELECT pg_listening_channels()").catch(() => ({ rows: [] }))),
    );
    const expected = route === "directly" ? [1, ["leases/sync"]] : [0, []];
    assert.deepEqual([channels.flatMap(({ rows }) => rows).length, heard], expected);
    await worker.stop();
  }
});

test("the grants that `schema` prints are enough", async (t) => {
  const { pool, schema, store } = setUp(t);
  await pool.query("CREATE ROLE sleeper LOGIN");
  for (let round = 0; round < 2; round++) await pool.query(store.schemaSql("sleeper"));
  await pool.query(`REVOKE EXECUTE ON ALL ROUTINES IN SCHEMA ${schema} FROM PUBLIC`);
  const own = server.pool(t, { user: "sleeper" });
  const limited = postgres({ pool: own, schema });
  const [keys, client] = [scheduler(limited, "sync"), await own.connect()];
  t.after(() => client.release());
  await client.query("BEGIN");
  await keys.wakeIn(client, "a");
  await client.query("COMMIT");
  await runAll(keys, async (run) => {
    await client.query("BEGIN");
    await limited.checkpointIn(client, run, "1");
    await client.query("COMMIT");
  });
  assert.deepEqual([(await keys.get("a")).cursor, (await keys.status()).findings], ["1", []]);
});

test("a process that only wakes keys exits by itself", async () => {
  const program = `
    const store = require("leasekit/postgres").postgres({ pool: new (require("pg").Pool)({ connectionString: process.argv[1] }) });
    require("leasekit/scheduler").scheduler(store, "sync").wake("a").then(() => console.log("woken"));`;
  assert.match(await run(process.execPath, ["-e", program, urlAt(server.port)], { cwd: join(root, "tests") }), /woken/);
});
