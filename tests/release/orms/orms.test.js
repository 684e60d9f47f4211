// Checkpoints, fences and wakes in the transactions of each library, on a real server.
import assert from "node:assert/strict";
import { join } from "node:path";
import { after, test } from "node:test";
import { CheckpointRefused, isLeaseLost, LeaseLost, lock } from "leasekit";
import { postgres } from "leasekit/postgres";
import { scheduler } from "leasekit/scheduler";
import { root } from "../../support/paths.js";
import { run } from "../../support/processes.js";
import { runAll } from "../../support/scheduler.js";
import { startWorker } from "../../support/share.js";
import { newSchema, startPostgres, urlAt } from "../../system/postgres/server.js";
import { libraries } from "./libraries.ts";

const server = await startPostgres();
after(server.stop);
const url = urlAt(server.port);
/** Each library's own marks for parameters. */
const AWKWARD = `it's ? $1 $a :b \\? "é"`;

async function setUp(t, open) {
  const [library, effects] = [await open(url), newSchema()];
  t.after(() => library.close());
  const schema = `${newSchema()} ? $1 $a :b`;
  const store = postgres({ url, schema, scope: AWKWARD });
  await server.query(`CREATE TABLE ${effects} (n integer)`);
  const worker = startWorker(t, store, { keys: [AWKWARD], leaseDurationMs: 60_000 });
  const lease = await worker.hold();
  const copy = (cursor, then = () => {}) =>
    library.transact(async (transaction, run) => {
      await run(`INSERT INTO ${effects} VALUES (1)`);
      await store.checkpointIn(transaction, lease, cursor);
      await then();
    });
  const stored = async () => [
    (await server.query(`TABLE ${effects}`)).length,
    (await server.query(`SELECT checkpoint FROM "${schema}".leases_status WHERE key = $1`, [AWKWARD]))[0].checkpoint,
  ];
  return { library, store, worker, lease, copy, stored };
}

for (const [name, open] of Object.entries(libraries)) {
  test(`${name}: a commit stores the checkpoint, a rollback does not, and a repeat is refused`, async (t) => {
    const { copy, stored } = await setUp(t, open);
    await copy(AWKWARD);
    await assert.rejects(
      copy("2", () => assert.fail("rolled back")),
      (error) => !isLeaseLost(error),
    );
    assert.deepEqual(await stored(), [1, AWKWARD]);
    await copy("2");
    await assert.rejects(copy("2"), { constructor: LeaseLost, reason: "repeated" });
    assert.deepEqual(await stored(), [2, "2"]);
  });

  test(`${name}: a poller's empty transactions can have one cursor, also after a rollback`, async (t) => {
    const { library, store, lease, stored } = await setUp(t, open);
    const poll = (then = () => {}) =>
      library.transact((transaction) => store.checkpointIn(transaction, lease, "1").then(then));
    await assert.rejects(
      poll(() => assert.fail("rolled back")),
      /rolled back/,
    );
    for (const _ of [1, 2, 3]) await poll();
    assert.deepEqual(await stored(), [0, "1"]);
  });

  test(`${name}: a call outside a transaction is refused`, async (t) => {
    const { library, store, lease, stored } = await setUp(t, open);
    await assert.rejects(store.checkpointIn(library.outside, lease, "1"), {
      constructor: CheckpointRefused,
      message: /in no transaction/,
    });
    await assert.rejects(scheduler(store, "sync").wakeIn(library.outside, "a"), /in no transaction/);
    assert.deepEqual(await stored(), [0, null]);
  });

  test(`${name}: a loss before the commit is recognised, and a stale hold is refused at the call`, async (t) => {
    const { library, store, worker, copy, stored } = await setUp(t, open);
    await assert.rejects(copy("1", worker.stop), isLeaseLost);
    await assert.rejects(copy("2"), LeaseLost);
    assert.deepEqual(await stored(), [0, null]);

    const turn = await lock(store, "report").acquire();
    await turn.release();
    await assert.rejects(
      library.transact((transaction) => store.checkpointIn(transaction, turn)),
      LeaseLost,
    );
  });

  test(`${name}: a refusal that is swallowed lets nothing commit`, async (t) => {
    const { library, store, worker, lease } = await setUp(t, open);
    const table = newSchema();
    await worker.stop();
    const careless = library.transact(async (transaction, run) => {
      await run(`CREATE TABLE ${table} ()`);
      await store.checkpointIn(transaction, lease, "1").catch(() => {});
    });
    await Promise.allSettled([careless]);
    assert.deepEqual(await server.query("SELECT to_regclass($1) AS it", [table]), [{ it: null }]);
  });

  test(`${name}: a wake and a timer count only with the commit`, async (t) => {
    const { library, store } = await setUp(t, open);
    const keys = scheduler(store, "sync");
    await assert.rejects(library.transact((transaction) => keys.wakeIn(transaction, "lost").then(() => assert.fail())));
    await library.transact(async (transaction) => {
      await keys.wakeIn(transaction, AWKWARD);
      await keys.scheduleIn(transaction, "timed", { every: "366d" });
    });
    assert.deepEqual((await runAll(keys)).map(({ key }) => key).sort(), [AWKWARD, "timed"]);
  });
}

test("sqlx", async () => {
  const output = await run(join(root, "target/programs/examples/sqlx"), [url]);
  const lines = ["stale", "stale", "woken", "outside a transaction", "lost before the commit"];
  assert.equal(output, lines.map((line) => `${line}: true\n`).join(""));
  assert.equal((await server.query("TABLE pages")).length, 6);
});
