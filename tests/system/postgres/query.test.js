// A store whose statements go through the application's function.
import assert from "node:assert/strict";
import { after, test } from "node:test";
import { lock } from "leasekit";
import { scan } from "leasekit/plan";
import { postgres } from "leasekit/postgres";
import { scheduler } from "leasekit/scheduler";
import { checkConformance } from "leasekit/store";
import { testPlans } from "../../support/plans.js";
import { quiet, runAll, testScheduler } from "../../support/scheduler.js";
import { newSchema, startPostgres } from "./server.js";

const server = await startPostgres();
after(server.stop);

/** Like a driver that speaks HTTP, it takes one command at a time and gives only the rows. */
const oneCommand = (pool) => async (text, values) => (await pool.query({ text, values, queryMode: "extended" })).rows;
const open = (t, pool = server.pool(t)) => postgres({ query: oneCommand(pool), schema: newSchema(), scope: "job" });

testScheduler("through a function", open);
testPlans("through a function", open);
testPlans("on a pool", (t) => postgres({ pool: server.pool(t), schema: newSchema(), scope: "job" }));

test("it conforms", (t) => checkConformance(open(t)));

test("it leaves none of the application's connections listening", async (t) => {
  const pool = server.pool(t, { max: 1 });
  const store = open(t, pool);
  await scheduler(store, "sync").wake("a");
  await runAll(scheduler(store, "sync"));
  const turn = await lock(store, "report").acquire();
  await assert.rejects(lock(store, "report").acquire({ timeoutMs: 300 }));
  await turn.release();
  assert.deepEqual((await pool.query("SELECT pg_listening_channels()")).rows, []);
});

test("on the client of the handler's transaction it spoils that, and so records no run as complete", async (t) => {
  const [pool, schema] = [server.pool(t), newSchema()];
  const client = await pool.connect();
  t.after(() => client.release(true));
  const syncs = scheduler(postgres({ query: (sql, values) => client.query(sql, values), schema }), "sync");
  await syncs.wake("a");
  const [warnings, ends] = [[], []];
  const logger = { warn: (message) => warnings.push(message) };
  const working = syncs.runDue({ logger, leaseDurationMs: 1000, forMs: 3000 }, async (run) => {
    await client.query("BEGIN");
    await syncs.wake("b").catch((error) => warnings.push(error.message));
    ends.push([run.key, (await client.query("COMMIT")).command]);
  });
  assert.equal(
    await working.then(
      (tally) => tally.completed,
      () => 0,
    ),
    0,
  );
  assert.deepEqual(ends, [["a", "ROLLBACK"]]);
  assert.match(warnings[0], /inside a transaction; give `query` a pool/);

  const sound = scheduler(postgres({ pool, schema }), "sync");
  const runs = await runAll(sound, undefined, { ...quiet, leaseDurationMs: 1000 });
  assert.deepEqual(
    runs.map((run) => run.key),
    ["a"],
  );
});

test("a function that is set up wrongly is refused with the cause", async (t) => {
  const pool = server.pool(t);
  const storeOn = (query) => postgres({ query, schema: newSchema(), scope: "job" });
  assert.throws(() => storeOn(pool), /query is an object; give a function/);
  assert.throws(() => postgres({ pool, query() {} }), /one of pool, url and query/);
  const forgetful = async (sql, values) => void (await pool.query(sql, values));
  await assert.rejects(scan(storeOn(forgetful)), { kind: "invalid", message: /query must resolve with/ });
  await assert.rejects(scan(storeOn((sql) => pool.query(sql))), { kind: "invalid", message: /\$1/ });
});
