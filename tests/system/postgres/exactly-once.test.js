// Checkpoints in transactions, under the error handling that applications really have.
import assert from "node:assert/strict";
import { after, describe, test } from "node:test";
import { CheckpointRefused, LeaseLost, LeaseManager, lock } from "leasekit";
import { consume, eachRecord } from "leasekit/kinesis";
import { rewind, status } from "leasekit/operate";
import { postgres } from "leasekit/postgres";
import { memoryStream } from "leasekit/testing";
import { startRelay } from "../../support/relay.js";
import { startWorker } from "../../support/share.js";
import { sleep, until } from "../../support/wait.js";
import { createTables } from "./fence-mutants.js";
import { newSchema, startPostgres } from "./server.js";

const server = await startPostgres({ settings: { max_connections: 300 } });
after(server.stop);
const options = { keys: ["a"], leaseDurationMs: 10_000 };
const ignore = () => {};

async function setUp(t) {
  const [pool, schema] = [server.pool(t), newSchema()];
  const store = postgres({ pool, schema, scope: "job" });
  await server.query(`CREATE SCHEMA ${schema}; CREATE TABLE ${schema}.effects (at serial, n integer)`);
  await createTables(server, store);
  const connect = async () => {
    const client = (await pool.connect()).on("error", ignore);
    t.after(() => client.release(true));
    return client;
  };
  const client = await connect();
  const insert = (n, on = client) => on.query(`INSERT INTO ${schema}.effects (n) VALUES ($1)`, [n]);
  /** Begins a transaction with the effect `n`, and leaves it open. */
  const begin = async (n, lease, cursor, on = client) => {
    await on.query("ROLLBACK; BEGIN");
    await insert(n, on);
    await store.checkpointIn(on, lease, cursor);
  };
  return {
    schema,
    store,
    client,
    connect,
    insert,
    begin,
    /** With `spoils`, a statement fails and is caught, so that `COMMIT` rolls back without an error. */
    async commit(n, lease, cursor, spoils = false) {
      await begin(n, lease, cursor);
      if (spoils) await client.query("SELECT 1 / 0").catch(ignore);
      await client.query("COMMIT");
    },
    effects: async () => (await server.query(`SELECT n FROM ${schema}.effects ORDER BY at`)).map(({ n }) => n),
    checkpoint: async () => (await status(store)).leases[0].checkpoint,
    /** Takes the database back to an earlier commit, as a failover to a replica that lags does. */
    loseAfter: (n) =>
      server.query(`DELETE FROM ${schema}.effects WHERE n > ${n};
        UPDATE ${schema}.leases_holds SET progress = '{"leasekitCursor": {"S": "${n}"}}' WHERE scope = 'job'`),
  };
}

/** True the first time that it is given `which`. */
function onceAt(which) {
  let isDue = true;
  return (value) => {
    const fires = isDue && value === which;
    isDue &&= !fires;
    return fires;
  };
}

/** Shares "a" until its pages are done, and returns why each hold ended. */
async function copy(t, store, pages, step) {
  const worker = startWorker(t, store, options, async (lease) => {
    for (let page = Number(lease.cursor ?? 0) + 1; page <= pages; page++) await step(page, lease);
    await lease.finish();
  });
  let isDone = false;
  const done = worker.done.finally(() => {
    isDone = true;
  });
  await until("the last page", () => isDone);
  await done;
  return Promise.all(worker.holds.map(async (lease) => (await lease.ended).reason));
}

/** Consumes the numbers 1 to `count`, until the checkpoint is at the last. */
async function consumeNumbers(t, { store }, count, handler) {
  const [stream, stop] = [memoryStream(), new AbortController()];
  const last = Array.from({ length: count }, (_, n) => stream.put("key", String(n + 1))).at(-1);
  const settings = {
    client: stream.client,
    stream: "numbers",
    from: "oldest",
    signal: stop.signal,
    logger: { warn: ignore },
  };
  const done = consume(store, settings, handler);
  t.after(() => stop.abort());
  const isAtEnd = async () => (await status(store).catch(ignore))?.leases[0]?.checkpoint === last;
  await Promise.race([done, until("the last record", isAtEnd, { everyMs: 100 })]);
  stop.abort();
  await done;
}
const numberOf = (record) => Number(Buffer.from(record.data));

describe("under share", { concurrency: 7 }, () => {
  for (const spoilt of [1, 2, 3]) {
    test(`page ${spoilt} of 3 is rolled back in silence, and comes again`, async (t) => {
      const [{ store, commit, effects }, spoils] = [await setUp(t), onceAt(spoilt)];
      const ends = await copy(t, store, 3, (page, lease) => commit(page, lease, String(page), spoils(page)));
      assert.deepEqual(
        [await effects(), ends],
        [
          [1, 2, 3],
          ["outOfStep", "finished"],
        ],
      );
    });
  }

  test("a handler that swallows every error is stopped, and counts as failing", async (t) => {
    const { store, commit, effects } = await setUp(t);
    const worker = startWorker(t, store, options, async (lease) => {
      for (let page = Number(lease.cursor ?? 0) + 1; !lease.signal.aborted; page++) {
        await commit(page, lease, String(page), page === 2).catch(() => sleep(1));
      }
    });
    assert.match((await worker.event("handlerFailed")).message, /did not commit/);
    assert.deepEqual([await effects(), (await worker.hold(1)).cursor], [[1], "1"]);
  });

  test("a commit clears a key's failures, and the next failure is its first", async (t) => {
    const { store, commit } = await setUp(t);
    const failures = async () => (await status(store)).leases[0].failures ?? 0;
    const counts = [];
    const worker = startWorker(t, store, { ...options, leaseDurationMs: 3000 }, async (lease) => {
      counts.push(await failures());
      if (counts.length === 3) {
        await commit(1, lease, "1");
        counts.push(await failures());
      }
      if (counts.length < 5) throw new Error("a bug");
      await lease.finish();
    });
    await worker.done;
    assert.deepEqual(counts, [0, 1, 2, 0, 1]);
  });

  test("a plain checkpoint does not pass a transaction that was rolled back", async (t) => {
    const { store, commit, checkpoint } = await setUp(t);
    const lease = await startWorker(t, store, options).hold();
    await commit(1, lease, "1");
    await commit(2, lease, "2", true);
    await assert.rejects(lease.checkpoint("2"), { constructor: LeaseLost, reason: "outOfStep" });
    assert.equal(await checkpoint(), "1");
  });

  for (const [hasCommitted, cursor] of [
    [true, "2"],
    [false, "1"],
  ]) {
    test(`a step back after an error leaves the checkpoint at the last effect, ${cursor}`, async (t) => {
      const { store, commit, checkpoint } = await setUp(t);
      const lease = await startWorker(t, store, options).hold();
      await commit(1, lease, "1");
      await commit(2, lease, "2", !hasCommitted);
      const refusal = await lease.checkpoint("1").catch((error) => error.reason);
      assert.deepEqual([refusal, await checkpoint()], [hasCommitted ? "outOfStep" : undefined, cursor]);
    });
  }

  for (const lostAt of [5, 7]) {
    test(`a failover loses pages 3 to ${lostAt} of 7, and they come again`, async (t) => {
      const [{ store, commit, effects, loseAfter }, failsOver] = [await setUp(t), onceAt(lostAt)];
      await copy(t, store, 7, async (page, lease) => {
        await commit(page, lease, String(page));
        if (failsOver(page)) await loseAfter(2);
      });
      assert.deepEqual(await effects(), [1, 2, 3, 4, 5, 6, 7]);
    });
  }

  for (const order of ["before its checkpoint", "after its checkpoint", "after an early check"]) {
    test(`a retry after an unheard commit, which writes ${order}, has no effect`, async (t) => {
      const [{ store, client, insert, effects }, drops] = [await setUp(t), onceAt(1)];
      const attempt = async (page, lease) => {
        await client.query(`ROLLBACK; BEGIN; ${order.includes("early") ? "SET CONSTRAINTS ALL IMMEDIATE" : ""}`);
        if (order.startsWith("before")) await insert(page);
        await store.checkpointIn(client, lease, String(page));
        if (order.startsWith("after")) await insert(page);
        await client.query("COMMIT");
        if (drops(page)) throw new Error("Connection terminated unexpectedly");
      };
      const ends = await copy(t, store, 2, async (page, lease) => {
        while (await attempt(page, lease).catch(() => sleep(1, true))) lease.signal.throwIfAborted();
      });
      assert.deepEqual(
        [await effects(), ends],
        [
          [1, 2],
          ["repeated", "finished"],
        ],
      );
    });
  }

  test("a hold whose claim a failover has lost ends at its next transaction", async (t) => {
    const { schema, store, commit } = await setUp(t);
    const worker = startWorker(t, store, { ...options, leaseDurationMs: 3_600_000 });
    const lease = await worker.hold();
    await server.query(`UPDATE ${schema}.leases_holds SET token = '7' WHERE scope = 'job';
      UPDATE ${schema}.leases SET item = jsonb_set(item, '{leaseCounter,N}', '"7"') WHERE scope = 'job'`);
    await assert.rejects(commit(1, lease, "1"), { constructor: LeaseLost, reason: "taken" });
    await until("the end of the hold", () => lease.signal.aborted);
  });

  test("a retry that has lost its connection, and has found more to do, has no effect", async (t) => {
    const { store, client, connect, begin, effects, checkpoint } = await setUp(t);
    const [worker, other] = [startWorker(t, store, options), await connect()];
    const lease = await worker.hold();
    await begin(1, lease, "1");
    client.connection.stream.pause();
    client.query("COMMIT").catch(ignore);
    await until("the commit", async () => (await checkpoint()) === "1");
    client.connection.stream.destroy();
    await assert.rejects(begin(1, lease, "2", other), { constructor: CheckpointRefused, message: /could repeat it/ });
    await other.query("COMMIT");
    assert.deepEqual([await effects(), (await worker.hold(1)).cursor], [[1], "1"]);
  });

  test("transactions can take turns on the clients of a pool, but the pool itself is refused", async (t) => {
    const { store, client, connect, begin, effects } = await setUp(t);
    const [lease, clients] = [await startWorker(t, store, options).hold(), [client, await connect()]];
    for (const page of [1, 2, 3]) {
      await begin(page, lease, String(page), clients[page % 2]);
      await clients[page % 2].query("COMMIT");
    }
    await assert.rejects(store.checkpointIn(server.pool(t), lease, "4"), {
      constructor: CheckpointRefused,
      message: /not its pool/,
    });
    assert.deepEqual(await effects(), [1, 2, 3]);
  });

  test("a retry of the whole handler, from the cursor that its hold began with, has no effect", async (t) => {
    const { store, commit, effects } = await setUp(t);
    const lease = await startWorker(t, store, options).hold();
    for (let page = 1; page <= 300; page++) await commit(page, lease, String(page));
    await assert.rejects(commit(1, lease, "1"), { constructor: LeaseLost, reason: "repeated" });
    assert.equal((await effects()).length, 300);
  });

  test("a commit that lands after its retry has begun leaves one effect", async (t) => {
    const { store, client, connect, begin, effects } = await setUp(t);
    const [lease, other] = [await startWorker(t, store, options).hold(), await connect()];
    await begin(1, lease, "1");
    await begin(1, lease, "1", other);
    await client.query("COMMIT");
    await assert.rejects(other.query("COMMIT"), { code: "LK001" });
    assert.deepEqual(await effects(), [1]);
  });

  test("a commit that is under way when its retry commits leaves one effect", async (t) => {
    const { store, client, connect, begin, commit, effects } = await setUp(t);
    const [lease, other] = [await startWorker(t, store, options).hold(), await connect()];
    await commit(1, lease, "1");
    await begin(2, lease, "2");
    await begin(2, lease, "2", other);
    await client.query("SET CONSTRAINTS ALL IMMEDIATE");
    const refused = assert.rejects(other.query("COMMIT"), { code: "LK001" });
    const waits = "SELECT FROM pg_stat_activity WHERE pid = $1 AND wait_event_type = 'Lock'";
    await until("the retry to wait", async () => (await server.query(waits, [other.processID])).length);
    await client.query("COMMIT");
    await refused;
    assert.deepEqual(await effects(), [1, 2]);
  });

  test("a plain checkpoint waits for a commit that is under way", async (t) => {
    const { store, client, begin, checkpoint } = await setUp(t);
    const lease = await startWorker(t, store, options).hold();
    await lease.checkpoint("1");
    await begin(1, lease, "1");
    await client.query("SET CONSTRAINTS ALL IMMEDIATE");
    await Promise.all([lease.checkpoint("2"), client.query("SELECT pg_sleep(0.5); COMMIT")]);
    assert.equal(await checkpoint(), "2");
  });

  test("a fence that is committing holds the next turn up", async (t) => {
    const { store, client } = await setUp(t);
    const mutex = lock(store, "report");
    await client.query("BEGIN; SET CONSTRAINTS ALL IMMEDIATE");
    await store.checkpointIn(client, await mutex.acquire());
    const order = [];
    await Promise.all([
      client.query("SELECT pg_sleep(1)").then(() => order.push("commit") && client.query("COMMIT")),
      mutex.release().then(() => mutex.acquire().then(() => order.push("next turn"))),
    ]);
    await mutex.release();
    assert.deepEqual(order, ["commit", "next turn"]);
  });

  test("a transaction with several checkpoints is tried again after a rollback and a 40001", async (t) => {
    const { schema, store, client, insert, effects, checkpoint } = await setUp(t);
    const lease = await startWorker(t, store, options).hold();
    await server.query(`CREATE TABLE ${schema}.shared AS SELECT 0 AS n`);
    const attempt = async (ending) => {
      await client.query("ROLLBACK; BEGIN ISOLATION LEVEL REPEATABLE READ");
      for (const page of [1, 2, 3]) {
        await insert(page);
        for (const _ of [1, 2]) await store.checkpointIn(client, lease, String(page));
      }
      await server.query(`UPDATE ${schema}.shared SET n = n + 1`);
      await client.query(ending);
    };
    await attempt("ROLLBACK");
    await assert.rejects(attempt(`UPDATE ${schema}.shared SET n = 0`), { code: "40001" });
    await attempt("COMMIT");
    assert.deepEqual([await effects(), await checkpoint(), lease.held], [[1, 2, 3], "3", true]);
  });

  test("a poller keeps its hold while its cursor stands still", async (t) => {
    const { schema, store, client, commit, effects } = await setUp(t);
    const lease = await startWorker(t, store, options).hold();
    for (const page of [1, 2]) {
      await commit(page, lease, String(page));
      for (const _ of [1, 2, 3]) {
        await client.query(`BEGIN; INSERT INTO ${schema}.effects (n) SELECT 0 WHERE false`);
        await store.checkpointIn(client, lease, String(page));
        await client.query("COMMIT");
      }
    }
    await commit(0, lease, "2");
    await lease.checkpoint("2");
    await commit(0, lease, "2");
    assert.deepEqual([await effects(), await server.query(`TABLE ${schema}.leases_commits`)], [[1, 2, 0, 0], []]);
  });

  test("a poller keeps its hold after its first poll was rolled back", async (t) => {
    const { store, client, checkpoint } = await setUp(t);
    const lease = await startWorker(t, store, options).hold();
    for (const ending of ["ROLLBACK", "ROLLBACK", "COMMIT", "COMMIT", "COMMIT"]) {
      await client.query("BEGIN");
      await store.checkpointIn(client, lease, "1");
      await client.query(ending);
    }
    assert.deepEqual([await checkpoint(), lease.held], ["1", true]);
  });

  test("a poller that writes at every poll starts again once, and that is no failure", async (t) => {
    const { store, commit, effects } = await setUp(t);
    const worker = startWorker(t, store, options, async (lease) => {
      for (const _ of [1, 2, 3]) await commit(0, lease, "1");
      await lease.finish();
    });
    await worker.done;
    const failures = worker.events.filter((event) => event.kind === "handlerFailed");
    assert.deepEqual([worker.holds.length, (await effects()).length, failures], [2, 4, []]);
  });

  test("a poller that has missed a rollback does not pass it", async (t) => {
    const { store, client, commit } = await setUp(t);
    const lease = await startWorker(t, store, options).hold();
    await commit(1, lease, "1", true);
    await client.query("BEGIN");
    await assert.rejects(store.checkpointIn(client, lease, "1"), { reason: "outOfStep" });
  });

  test("a retry that writes only after its checkpoint works after a rollback", async (t) => {
    const { store, client, insert, effects, checkpoint } = await setUp(t);
    const lease = await startWorker(t, store, options).hold();
    for (const ending of ["ROLLBACK", "ROLLBACK", "COMMIT"]) {
      await client.query("BEGIN");
      await store.checkpointIn(client, lease, "1");
      await insert(1);
      await client.query(ending);
    }
    assert.deepEqual([await effects(), await checkpoint()], [[1], "1"]);
  });

  test("a poller whose last page was lost does not pass it", async (t) => {
    const { store, client, commit, loseAfter } = await setUp(t);
    const lease = await startWorker(t, store, options).hold();
    for (const page of [1, 2, 3]) await commit(page, lease, String(page));
    await loseAfter(1);
    await client.query("BEGIN");
    await assert.rejects(store.checkpointIn(client, lease, "3"), LeaseLost);
  });

  for (const [cursor, error] of [
    [7, TypeError],
    [undefined, TypeError],
    ["x".repeat(70_000), CheckpointRefused],
  ]) {
    test(`the cursor ${String(cursor).slice(0, 9)} is refused with a ${error.name}, and lets nothing commit, and nothing pass`, async (t) => {
      const { store, client, begin, effects } = await setUp(t);
      const lease = await startWorker(t, store, options).hold();
      await assert.rejects(begin(1, lease, cursor), error);
      await client.query("COMMIT");
      await assert.rejects(lease.finish(), LeaseLost);
      assert.deepEqual(await effects(), []);
    });
  }

  test("a checkpoint that is not awaited, on a copy of the hold, is still in its transaction", async (t) => {
    const { store, client, checkpoint } = await setUp(t);
    const lease = await startWorker(t, store, options).hold();
    await client.query("BEGIN");
    await Promise.all([store.checkpointIn(client, { ...lease }, "1"), client.query("COMMIT")]);
    assert.equal(await checkpoint(), "1");
  });

  test("a transaction with a checkpoint is flushed, whatever the session says", async (t) => {
    const { store, client } = await setUp(t);
    await client.query("BEGIN; SET LOCAL synchronous_commit = off");
    await store.checkpointIn(client, await startWorker(t, store, options).hold(), "1");
    assert.equal((await client.query("SHOW synchronous_commit")).rows[0].synchronous_commit, "on");
  });

  test("a position inside an aggregate is followed by the next", async (t) => {
    const { store, commit, checkpoint } = await setUp(t);
    await store.open();
    const values = {
      leaseCounter: { number: "0" },
      ownerSwitchesSinceCheckpoint: { number: "0" },
      checkpoint: { text: "5" },
    };
    const patch = Object.entries(values).map(([attribute, set]) => ({ attribute, edit: { set } }));
    await store.write({ key: "a", expect: [], patch, delete: false });
    const lease = await startWorker(t, store, options).hold();
    for (const cursor of ["7:0", "7:1", "7:2"]) await commit(0, lease, cursor);
    await lease.checkpoint("7:3");
    await commit(0, lease, "8");
    assert.equal(await checkpoint(), "8");
  });

  test("updateLease under a holder ends its transactions", async (t) => {
    const { store, client, begin, commit, effects } = await setUp(t);
    const lease = await startWorker(t, store, options).hold();
    await commit(1, lease, "1");
    await begin(2, lease, "2");
    const manager = new LeaseManager(store);
    await until("the update", async () => manager.updateLease(await manager.getLease("a")));
    await assert.rejects(client.query("COMMIT"), { code: "LK001" });
    await assert.rejects(begin(3, lease, "3"), { reason: "taken" });
    assert.deepEqual(await effects(), [1]);
  });

  test("a rewind's undo record has what an expired holder committed after the first save", async (t) => {
    const { schema, store, client, begin, commit } = await setUp(t);
    const relay = await startRelay(server.port);
    const remote = postgres({ pool: server.pool(t, { at: relay.port }), schema, scope: "job" });
    const lease = await startWorker(t, remote, { ...options, leaseDurationMs: 4000, heartbeats: false }).hold();
    t.after(relay.stop);
    await commit(1, lease, "1");
    await begin(2, lease, "2");
    relay.cut();
    const saveUndo = () => client.query("COMMIT");
    const { undo, changes } = await rewind(store, { key: "a", to: { checkpoint: "0" }, execute: true, saveUndo });
    const saved = JSON.parse(undo.trim().split("\n").at(-1)).item.leasekitCursor.S;
    assert.deepEqual([saved, changes[0].from, changes[0].outcome], ["2", "2", "changed"]);
  });
});

describe("under consume", { concurrency: 7 }, () => {
  test("a batch that is rolled back in silence comes again, as its next attempt", async (t) => {
    const [it, attempts] = [await setUp(t), []];
    await consumeNumbers(t, it, 4, async (batch) => {
      attempts.push(batch.attempt);
      await it.client.query("BEGIN");
      for (const record of batch.records) await it.insert(numberOf(record));
      await it.store.checkpointIn(it.client, batch);
      if (attempts.length === 1) await it.client.query("SELECT 1 / 0").catch(ignore);
      await it.client.query("COMMIT");
    });
    assert.deepEqual(
      [await it.effects(), attempts],
      [
        [1, 2, 3, 4],
        [1, 2],
      ],
    );
  });

  for (const when of ["before its transaction", "inside its transaction", "after its commit", "in silence"]) {
    test(`under eachRecord, record 2 of 5 fails once ${when}`, async (t) => {
      const [it, fails] = [await setUp(t), onceAt(2)];
      const handler = async (record, batch) => {
        const [n, failsNow] = [numberOf(record), fails(numberOf(record))];
        if (!failsNow || when.includes("after")) await it.commit(n, batch);
        else if (when === "in silence") return it.commit(n, batch, undefined, true);
        else if (when.includes("inside")) await it.begin(n, batch);
        if (failsNow) throw new Error("a bug");
      };
      await consumeNumbers(t, it, 5, eachRecord(handler));
      assert.deepEqual(await it.effects(), [1, 2, 3, 4, 5]);
    });
  }

  test("under eachRecord, a record whose transaction always fails is given up, also after one that has none", async (t) => {
    const [it, givenUp] = [await setUp(t), []];
    const handler = async (record, batch) => {
      const n = numberOf(record);
      if (n !== 2) await it.commit(n, batch, undefined, n === 3);
      if (n === 3) throw new Error("a violated constraint");
    };
    const onGiveUp = (record) => givenUp.push(numberOf(record));
    await consumeNumbers(t, it, 5, eachRecord(handler, { maxAttempts: 2, onGiveUp }));
    assert.deepEqual([await it.effects(), givenUp], [[1, 4, 5], [3]]);
  });

  test("a checkpoint never goes back", async (t) => {
    const [it, seen] = [await setUp(t), []];
    await consumeNumbers(t, it, 4, async (batch) => {
      seen.push(batch.records.map(numberOf));
      if (seen.length > 1) return;
      await it.commit(3, batch, batch.records[2]);
      seen.push(await it.commit(2, batch, batch.records[1]).catch((error) => error.constructor));
    });
    assert.deepEqual([await it.effects(), seen], [[3], [[1, 2, 3, 4], CheckpointRefused, [4]]]);
  });
});
