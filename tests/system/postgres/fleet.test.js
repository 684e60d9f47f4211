// Real workers with careless handlers write numbers into a table without a unique key, under every fault. Each must arrive exactly once.
import assert from "node:assert/strict";
import { join } from "node:path";
import { after, test } from "node:test";
import { python, root } from "../../support/paths.js";
import { fakeAws, start } from "../../support/processes.js";
import { startRelay } from "../../support/relay.js";
import { sleep, until } from "../../support/wait.js";
import { startKinesis } from "../streams/streams.js";
import { newSchema, startPostgres, urlAt } from "./server.js";

// With this default, a crash would lose the commits of a holder that lives on.
const server = await startPostgres({ settings: { synchronous_commit: "off", max_connections: 200 } });
after(server.stop);
const PROGRAMS = {
  rust: [join(root, "target/programs/examples/copier")],
  node: [process.execPath, join(root, "tests/system/postgres/copier.js")],
};
const DRIVERS = ["psycopg", "asyncpg", "sqlalchemy", "django"];
for (const driver of DRIVERS) PROGRAMS[driver] = [python, join(root, "tests/python/programs/copier.py"), driver];

async function newFleet(t, at, job, argument, env, kinds = ["rust", "node"]) {
  const [schema, workers, all] = [newSchema(), {}, []];
  await server.query(`CREATE SCHEMA ${schema}; CREATE TABLE ${schema}.copies (n integer, who text)`);
  const launch = async (kind) => {
    const [relay, [file, ...args]] = [await startRelay(at), PROGRAMS[kind]];
    const worker = start(file, [...args, job, `${urlAt(relay.port)}?application_name=${kind}`, schema, argument], {
      env,
    });
    t.after(() => worker.kill().then(relay.stop));
    all.push(worker);
    workers[kind] = { ...worker, relay };
  };
  const count = async (who = "%") =>
    (await server.query(`SELECT count(*)::integer FROM ${schema}.copies WHERE who LIKE $1`, [who]))[0].count;
  const wait = (what, probe) =>
    until(() => `${what}\n${all.map((it) => it.output.slice(-3000)).join("\n")}`, probe, {
      everyMs: 250,
      timeoutMs: 300_000,
    });
  const busy = async (kind) => {
    const before = await count(kind);
    await wait(`a commit by ${kind}`, async () => (await count(kind)) > before);
  };
  const isReplaced = async (kind) =>
    (await server.query(`SELECT FROM ${schema}.leases_status WHERE holder LIKE $1 AND NOT finished`, [`${kind}#%`]))
      .length === 0;
  const pauseInTransaction = async (kind, triesLeft = 5) => {
    const open = `SELECT backend_xid::text AS xid FROM pg_stat_activity
      WHERE application_name = $1 AND state = 'idle in transaction' AND query ^@ 'CALL'`;
    const paused = await wait(`a transaction of ${kind}`, async () => {
      workers[kind].signal("SIGSTOP");
      await sleep(100);
      const found = await server.query(open, [kind]);
      return found.length > 0 ? found.map(({ xid }) => xid) : !workers[kind].signal("SIGCONT");
    });
    await wait("a takeover", () => isReplaced(kind));
    const logged = server.log().length;
    workers[kind].signal("SIGCONT");
    const left = "SELECT FROM pg_stat_activity WHERE backend_xid::text = ANY ($1)";
    await wait("the end of its transactions", async () => (await server.query(left, [paused])).length === 0);
    await busy(kind);
    if (server.log().includes("this transaction cannot commit", logged)) return;
    // Now and then the careless handler spoils a transaction itself, which then never comes to its commit.
    assert.ok(triesLeft > 1, "no commit was refused");
    await pauseInTransaction(kind, triesLeft - 1);
  };
  const cutOff = async (kind) => {
    workers[kind].relay.cut();
    await wait("a takeover", () => isReplaced(kind));
    workers[kind].relay.mend();
  };
  const kill = (kind) => workers[kind].kill().then(() => launch(kind));
  const faults = kinds.flatMap((kind) =>
    [kill, pauseInTransaction, cutOff].map((fault) => () => busy(kind).then(() => fault(kind))),
  );
  const failOver = async () => {
    const promote = await server.laggingReplica();
    for (const kind of kinds) await busy(kind);
    await promote();
  };
  faults.splice(3, 0, () => busy(kinds[1]).then(server.restart), failOver);
  return {
    schema,
    faults,
    failOver,
    async reaches(rows) {
      const leases = () => server.query(`TABLE ${schema}.leases_status`);
      await wait(`${rows} rows`, async () => (await count()) >= rows).catch(async (error) => {
        assert.fail(`${await count()} rows, and ${JSON.stringify(await leases())}\n${error.message}`);
      });
    },
    start: () => Promise.all(kinds.map(launch)),
    async hasEachOnce(total) {
      await this.reaches(total);
      await Promise.all(Object.values(workers).map((worker) => worker.stop()));
      const summary = "count(*)::integer AS rows, count(DISTINCT n)::integer AS numbers, min(n), max(n)";
      const [found] = await server.query(`SELECT ${summary} FROM ${schema}.copies`);
      assert.deepEqual(found, { rows: total, numbers: total, min: 0, max: total - 1 });
    },
  };
}

/** A fleet that copies `total` rows under eight keys. `pace` sets the rows of each transaction. */
async function startCopying(t, at, total, pageRows, kinds) {
  const keys = Array.from({ length: 8 }, (_, n) => `${(n * total) / 8}-${((n + 1) * total) / 8 - 1}`);
  const fleet = await newFleet(t, at, "copy", keys.join(), fakeAws(), kinds);
  await server.query(`CREATE TABLE ${fleet.schema}.source AS SELECT generate_series(0, ${total - 1}) AS n;
    ALTER TABLE ${fleet.schema}.source ADD PRIMARY KEY (n); ANALYZE ${fleet.schema}.source;
    CREATE TABLE ${fleet.schema}.pace AS SELECT ${pageRows} AS page_rows; CHECKPOINT`);
  const pace = (rows) =>
    server.query(`SET synchronous_commit = on; UPDATE ${fleet.schema}.pace SET page_rows = ${rows}`);
  await fleet.start();
  return { fleet, pace };
}

test("64,000 rows are copied exactly once, past a kill and a failover", async (t) => {
  const { fleet, pace } = await startCopying(t, server.port, 64_000, 1);
  await fleet.faults[0]();
  await fleet.failOver();
  await pace(400);
  await fleet.hasEachOnce(64_000);
});

test("each of Python's four drivers copies exactly once, under every fault", async (t) => {
  const { fleet, pace } = await startCopying(t, server.port, 200_000, 1, DRIVERS);
  for (const fault of fleet.faults) await fault();
  await pace(1000);
  await fleet.hasEachOnce(200_000);
});

for (const [route, at] of Object.entries(server.routes)) {
  test(`a million rows are copied exactly once, ${route}`, async (t) => {
    const { fleet, pace } = await startCopying(t, at, 1_000_000, 1000);
    for (const [index, fault] of fleet.faults.entries()) {
      await fleet.reaches((index + 1) * 100_000);
      // However long a fault takes, rows are left for the next one.
      await pace(10);
      await fault();
      await pace(1000);
    }
    await fleet.hasEachOnce(1_000_000);
  });

  test(`a stream is stored exactly once across a split, ${route}`, async (t) => {
    const kinesis = await startKinesis();
    t.after(kinesis.stop);
    const stream = await kinesis.createStream(4);
    const fleet = await newFleet(t, at, "consume", stream.name, fakeAws(kinesis.endpoint));
    let isProducing = true;
    const producing = (async () => {
      while (isProducing) await stream.produce(500).then(() => sleep(200));
    })();
    try {
      await fleet.start();
      for (const [index, fault] of fleet.faults.entries()) await Promise.all([fault(), index === 2 && stream.split(0)]);
    } finally {
      isProducing = false;
      await producing;
    }
    await fleet.hasEachOnce(stream.produced);
  });
}
