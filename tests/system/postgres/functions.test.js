// The SQL functions that applications call, a store on a URL, and locks that hear of a release.
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { after, test } from "node:test";
import { buckets, CheckpointRefused, isLeaseLost, lock } from "leasekit";
import { status } from "leasekit/operate";
import { postgres } from "leasekit/postgres";
import { scheduler } from "leasekit/scheduler";
import { command, root } from "../../support/paths.js";
import { run } from "../../support/processes.js";
import { runAll } from "../../support/scheduler.js";
import { startWorker } from "../../support/share.js";
import { until } from "../../support/wait.js";
import { newSchema, startPostgres, urlAt } from "./server.js";

const server = await startPostgres();
after(server.stop);

async function setUp(t, port = server.port) {
  const schema = newSchema();
  const url = `${urlAt(port)}?scope=job&leasekit_schema=${schema}`;
  const client = await server.pool(t, { at: port }).connect();
  t.after(() => client.release(true));
  const call = (name, ...values) =>
    client.query(`SELECT ${schema}.${name}(${values.map((_, index) => `$${index + 1}`)}) AS it`, values);
  return { schema, url, store: postgres({ url }), client, call };
}

test("advance keeps the rules of exactly once", async (t) => {
  const { store, client, call } = await setUp(t);
  const key = "a\u0001";
  const worker = startWorker(t, store, { keys: [key] });
  const { token } = await worker.hold();
  const advance = (from, to, by = token) => call("leases_advance", "job", key, by, from, to);
  await advance("", "1\u0001");
  await assert.rejects(advance(null, "1\u0001"), isLeaseLost);
  await assert.rejects(advance("2", "3"), isLeaseLost);
  await assert.rejects(advance("1\u0001", "2", token + 1n), isLeaseLost);
  for (const to of ["1\u0001", null]) await assert.rejects(advance("1\u0001", to), /give a new cursor/);
  await client.query("BEGIN");
  await advance("1\u0001", "2");
  await advance("2", "3");
  await client.query("COMMIT; BEGIN");
  await advance("3", "4");
  await worker.stop();
  await assert.rejects(client.query("COMMIT"), isLeaseLost);
  assert.equal((await startWorker(t, store, { keys: [key] }).hold()).cursor, "3");
});

test("a trigger wakes a key, and its next run resumes from what SQL has checkpointed", async (t) => {
  const { schema, store, client, call } = await setUp(t);
  const keys = scheduler(store, "sync");
  await keys.status();
  await client.query(`CREATE TABLE ${schema}.orders (account text);
    CREATE FUNCTION ${schema}.wake() RETURNS trigger LANGUAGE plpgsql AS
      'BEGIN PERFORM ${schema}.leases_scheduler_wake(''job'', ''sync'', NEW.account); RETURN NULL; END';
    CREATE TRIGGER wake AFTER INSERT ON ${schema}.orders FOR EACH ROW EXECUTE FUNCTION ${schema}.wake()`);
  const cursors = [];
  for (const page of ["1", "2", "3"]) {
    await client.query(`INSERT INTO ${schema}.orders VALUES ('acme')`);
    const handler = ({ key, token, cursor }) => call("leases_scheduler_advance", "job/sync", key, token, cursor, page);
    cursors.push(...(await runAll(keys, handler, { stopOnError: true })).map((it) => it.cursor));
  }
  assert.deepEqual([cursors, (await keys.get("acme")).cursor], [[undefined, "1", "2"], "3"]);
  for (const key of ["", null])
    await assert.rejects(call("leases_scheduler_wake", "job", "sync", key), /cannot wake this/);
});

test("a command gets what it needs to checkpoint and to fence", async (t) => {
  const { url, store } = await setUp(t);
  const script = `
    const { LEASEKIT_SCOPE, LEASEKIT_KEY, LEASEKIT_TOKEN, LEASEKIT_CURSOR, LEASEKIT_FENCE, LEASEKIT_ADVANCE } = process.env;
    const [client, hold] = [new (require("pg").Client)(process.argv[1]), [LEASEKIT_SCOPE, LEASEKIT_KEY, LEASEKIT_TOKEN]];
    client.connect()
      .then(() => client.query("SELECT " + LEASEKIT_FENCE + "($1, $2, $3)", hold))
      .then(() => LEASEKIT_CURSOR === undefined || client.query("SELECT " + LEASEKIT_ADVANCE + "($1, $2, $3, $4, 'page-1')", [...hold, LEASEKIT_CURSOR]))
      .then(() => process.argv[2] && require("fs").writeSync(3, "finish\\n"))
      .finally(() => client.end())`;
  const leasekit = (words, ...more) =>
    run(command, [...words.split(" "), "--store", url, "--", process.execPath, "-e", script, url, ...more], {
      cwd: join(root, "tests"),
    });
  await leasekit("run --keys a --stop-on-error", "finish");
  await leasekit("lock report");
  await scheduler(store, "sync").wake("b");
  await leasekit("work sync --for 1m --stop-on-error");
  assert.equal((await status(store)).leases[0].checkpoint, "page-1");
  assert.equal((await scheduler(store, "sync").get("b")).cursor, "page-1");
});

test("SQL finds the bucket that the libraries do", async (t) => {
  const { store, call } = await setUp(t);
  await lock(store, "a").run(() => {});
  const stored = JSON.parse(readFileSync(join(root, "tests/fixtures/formats/steering/buckets.json"), "utf8"));
  const more = Array.from({ length: 200 }, (_, n) => [1 + n * n, `é𝄞\u0001${n}`]);
  for (const [count, text] of [...stored, ...more].filter(([, text]) => !text.includes("\0"))) {
    assert.equal((await call("leases_bucket", text, count)).rows[0].it, buckets(count).keyOf(text));
  }
  await assert.rejects(call("leases_bucket", "a", 0), /choose 1 to 100000/);
});

for (const [route, port] of Object.entries(server.routes)) {
  test(`${route}: a semaphore never has more holders than permits, and its turn fences nothing`, async (t) => {
    const { store, client } = await setUp(t, port);
    let [holders, most] = [0, 0];
    const work = async () => {
      most = Math.max(most, ++holders);
      await until("three holders", () => most >= 3);
      holders--;
    };
    await Promise.all(Array.from({ length: 12 }, () => lock(store, "partner", { permits: 3 }).run(work)));
    assert.equal(most, 3);
    await client.query("BEGIN");
    const fenced = lock(store, "partner", { permits: 3 }).run((turn) => store.checkpointIn(client, turn));
    await assert.rejects(fenced, { constructor: CheckpointRefused, message: /fences nothing/ });
  });
}

for (const permits of [1, 2]) {
  test(`a waiter for one of ${permits} hears of the release, in Node and in Rust`, async (t) => {
    const { schema, url, store } = await setUp(t);
    // With a day's lease, polls soon come too seldom to explain it.
    const take = (on = store) => lock(on, "a", { permits, leaseDurationMs: 86_400_000 }).acquire();
    const rust = ["lock", "a", "--permits", String(permits), "--lease-duration", "1day", "--store", url, "--", "true"];
    const other = postgres({ pool: server.pool(t), schema, scope: "job" });
    for (const wait of [() => take(other).then((turn) => turn.release()), () => run(command, rust)]) {
      const held = [];
      while (held.length < permits) held.push(await take());
      const waiting = wait();
      const row = async () =>
        JSON.stringify(await server.query(`SELECT item FROM ${schema}.leases WHERE key = 'lock:a'`));
      await until("a waiter", async () => /leasekitWanted|(leasekitPermit:.*){3}/.test(await row()));
      await held.pop().release();
      await waiting;
      await held.pop()?.release();
    }
  });
}
