// The store never harms the application or the server, and works again soon after the server does.
import assert from "node:assert/strict";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { after, describe, test } from "node:test";
import { lock, once, share } from "leasekit";
import { postgres } from "leasekit/postgres";
import pg from "pg";
import { command, root, scratch } from "../../support/paths.js";
import { fakeAws, run, start } from "../../support/processes.js";
import { startWorker, tamper } from "../../support/share.js";
import { until } from "../../support/wait.js";
import { newGate, startGate } from "./gate.js";
import { newSchema, startPostgres, urlAt } from "./server.js";

const server = await startPostgres();
after(server.stop);
await server.query("CREATE ROLE secret LOGIN SUPERUSER PASSWORD 'first'");
const quiet = { logger: { warn() {} } };
const options = { keys: ["a"], leaseDurationMs: 3000 };
const storeAt = (t, at, schema = newSchema()) => postgres({ pool: server.pool(t, { at }), schema, scope: "job" });
const urlOf = (at, schema = newSchema()) => `${urlAt(at)}?scope=job&leasekit_schema=${schema}`;

function leasekit(t, [name, ...args], store, env) {
  const child = start(command, [name, "--store", store, ...args], { cwd: scratch(), env: { ...fakeAws(), ...env } });
  t.after(child.kill);
  return child;
}

function commandWorker(t, store, leaseDurationMs, env) {
  const job = [
    "--keys",
    "a",
    "--lease-duration",
    `${leaseDurationMs}ms`,
    "--",
    "sh",
    "-c",
    "echo HELD; exec sleep 600",
  ];
  const child = leasekit(t, ["run", ...job], store, env);
  return { holds: () => child.output.split("HELD").length - 1, log: () => child.output, stop: child.stop };
}

/** Workers on the key `a`. */
const HOSTS = {
  Node(t, at, schema, leaseDurationMs = 3000) {
    const worker = startWorker(t, storeAt(t, at, schema), { ...options, leaseDurationMs });
    return { holds: () => worker.holds.length, log: () => worker.warnings.join("\n"), stop: worker.stop };
  },
  "the command": (t, at, schema, leaseDurationMs = 3000) => commandWorker(t, urlOf(at, schema), leaseDurationMs),
};
const logs = (worker, words) =>
  until(
    () => `${words} in:\n${worker.log()}`,
    () => words.test(worker.log()),
  );
const holdsAgain = (worker, before = worker.holds()) =>
  until(
    () => `a hold:\n${worker.log()}`,
    () => worker.holds() > before,
  );

async function setSynchronousReplica(name) {
  await server.query(`ALTER SYSTEM SET synchronous_standby_names = '${name}'`);
  await server.query("SELECT pg_reload_conf()");
}
const stuckCalls = async () => (await server.query("SELECT FROM pg_stat_activity WHERE wait_event = 'SyncRep'")).length;

for (const [host, startAt] of Object.entries(HOSTS)) {
  describe(host, () => {
    test("a worker that starts while the server is away says so, and waits", async (t) => {
      const gate = await newGate(t, server.port);
      const worker = startAt(t, gate.port);
      await logs(worker, /waiting for the store.*out of reach/);
      await gate.listen();
      await holdsAgain(worker, 0);
    });

    test("connections that are never answered are few, and are replaced", async (t) => {
      const gate = await startGate(t, server.port);
      const worker = startAt(t, gate.port, newSchema(), 1500);
      await holdsAgain(worker, 0);
      Object.assign(gate, { delayMs: Infinity, accepted: 0 }).drop();
      await until("a third attempt of one of the two connections", () => gate.accepted >= 5);
      gate.delayMs = 0;
      await holdsAgain(worker);
      // Each connection has two attempts, and the one that is replaced may not have closed yet.
      assert.ok(gate.mostOpen <= 6, `${gate.mostOpen} were open`);
    });

    test("connecting may take longer than a call may", async (t) => {
      const gate = await startGate(t, server.port);
      const worker = startAt(t, gate.port, newSchema(), 1500);
      await holdsAgain(worker, 0);
      Object.assign(gate, { delayMs: 2500 }).drop();
      await logs(worker, /every hold ends/);
      await holdsAgain(worker);
    });

    for (const [route, at] of Object.entries(server.routes)) {
      test(`calls that wait for a synchronous replica are cancelled ${route}`, async (t) => {
        const worker = startAt(t, at, newSchema(), 900);
        await holdsAgain(worker, 0);
        const cancels = () => server.log().split("canceling wait for synchronous replication").length;
        const [before, counts] = [cancels(), []];
        t.after(() => setSynchronousReplica(""));
        await setSynchronousReplica("absent");
        await until("five cancelled calls", async () => counts.push(await stuckCalls()) && cancels() >= before + 5);
        await logs(worker, /waited for a synchronous replica/);
        assert.ok(Math.max(...counts) <= 4, `${counts}`);
        await worker.stop();
        await until("no call to be left", async () => (await stuckCalls()) === 0);
      });
    }

    test("a lock on the table is named", async (t) => {
      const [schema, client] = [newSchema(), await server.pool(t).connect()];
      t.after(() => client.release(true));
      const worker = startAt(t, server.port, schema, 1500);
      await holdsAgain(worker, 0);
      await client.query(`BEGIN; LOCK TABLE ${schema}.leases`);
      await logs(worker, /is locked by another session/);
    });

    test("a publication that takes in the new tables is named", async (t) => {
      await server.query("CREATE PUBLICATION everything FOR ALL TABLES");
      t.after(() => server.query("DROP PUBLICATION everything"));
      await logs(startAt(t, server.port), /publication "everything", whose subscribers halt/);
    });
  });
}

test("locks and once wait for a server that is away, and a try does not", async (t) => {
  const [gate, schema] = [await newGate(t, server.port), newSchema()];
  const [store, warnings] = [storeAt(t, gate.port, schema), []];
  const logger = { warn: (text) => warnings.push(text) };
  await assert.rejects(lock(store, "a").tryAcquire(), { kind: "unavailable" });
  await assert.rejects(lock(store, "a", quiet).acquire({ timeoutMs: 300 }), /out of reach/);
  const waits = [
    lock(store, "a", { logger }).run(() => {}, { timeoutMs: 600_000 }),
    once(store, "b", { period: "march", logger }, () => {}),
  ];
  const children = [
    leasekit(t, ["lock", "c", "--wait", "10m", "--", "true"], urlOf(gate.port, schema)),
    leasekit(t, ["once", "d", "--period", "march", "--", "true"], urlOf(gate.port, schema)),
  ];
  await until("all to wait", () => warnings.length >= 2 && children.every((it) => /waiting for/.test(it.output)));
  await gate.listen();
  assert.equal((await Promise.all(waits))[1].status, "ran");
  for (const child of children) assert.equal((await child.closed).code, 0, child.output);
});

test("calls are cancelled under a role that a hook has set, and after the pool's query_timeout", async (t) => {
  await server.query(
    "CREATE ROLE owner; CREATE ROLE member LOGIN IN ROLE owner; GRANT ALL ON DATABASE postgres TO owner",
  );
  const pool = server.pool(t, { user: "member", query_timeout: 2000, onConnect: (it) => it.query("SET ROLE owner") });
  const store = postgres({ pool, schema: newSchema() });
  await store.open(quiet);
  t.after(() => setSynchronousReplica(""));
  await setSynchronousReplica("absent");
  await until("a write to time out", () =>
    tamper(store, "a", { note: { text: "x" } }).then(
      () => false,
      () => true,
    ),
  );
  await until("no call to be left", async () => (await stuckCalls()) === 0);
});

test("a lock that gives up leaves no call on the server", async (t) => {
  const schema = newSchema();
  await storeAt(t, server.port, schema).open(quiet);
  t.after(() => setSynchronousReplica(""));
  await setSynchronousReplica("absent");
  for (const at of Object.values(server.routes)) {
    const child = leasekit(t, ["lock", `at-${at}`, "--wait", "1s", "--", "true"], urlOf(at, schema));
    assert.equal((await child.closed).code, 1, child.output);
  }
  await until("no call to be left", async () => (await stuckCalls()) === 0);
});

test("locks that start together share their openings", async (t) => {
  const statements = [];
  class Client extends pg.Client {
    query(text, values) {
      statements.push(text);
      return super.query(text, values);
    }
  }
  const store = postgres({ pool: server.pool(t, { Client }), schema: newSchema() });
  await Promise.all(Array.from({ length: 200 }, (_, n) => lock(store, `lock-${n}`, quiet).run(() => {})));
  const others = statements.filter((text) => !text.startsWith("CALL"));
  assert.ok(others.length < 20, `${others.length} statements were no calls`);
});

test("a connection that has gone stale between two locks is replaced", async (t) => {
  const gate = await startGate(t, server.port);
  const handle = lock(storeAt(t, gate.port), "a", quiet);
  await handle.run(() => {});
  gate.forget();
  await (await handle.tryAcquire()).release();
});

test("of several hosts, a silent one and a replica are passed over", async (t) => {
  const [silent, gate] = [await startGate(t, server.port, { delayMs: Infinity }), await startGate(t, server.port)];
  const replica = await startPostgres({ settings: { default_transaction_read_only: "on" } });
  t.after(replica.stop);
  const hosts = [silent, replica, gate].map(({ port }) => `127.0.0.1:${port}`);
  const worker = commandWorker(t, urlOf(0).replace("127.0.0.1:0", hosts), 3000);
  await holdsAgain(worker, 0);
  gate.accepted = 0;
  gate.drop();
  await until("both connections to be made again", () => gate.accepted >= 2);
  assert.doesNotMatch(worker.log(), /read-only/);
});

test("a rotated password is read again, from a function or from the password file", async (t) => {
  const [schema, PGPASSFILE] = [newSchema(), join(scratch(), "pgpass")];
  let password;
  const rotate = async (to) => {
    await server.query(`ALTER ROLE secret PASSWORD '${to}'`);
    password = to;
    writeFileSync(PGPASSFILE, `*:*:*:secret:${to}\n`, { mode: 0o600 });
  };
  await rotate("second");
  const pool = new pg.Pool({
    host: "127.0.0.1",
    port: server.port,
    user: "secret",
    database: "postgres",
    password: () => password,
  });
  await startWorker(t, postgres({ pool, schema, scope: "node" }), options).hold();
  const url = `${urlAt(server.port, "secret")}?scope=job&leasekit_schema=${schema}`;
  await holdsAgain(commandWorker(t, url, 3000, { PGPASSFILE }), 0);
  await rotate("third");
  const sessions = "FROM pg_stat_activity WHERE usename = 'secret'";
  const [{ at }] = await server.query("SELECT now()::text AS at");
  await server.query(`SELECT pg_terminate_backend(pid) ${sessions}`);
  const names = () =>
    server.query(`SELECT DISTINCT application_name ${sessions} AND backend_start > $1 AND query ~ 'CALL'`, [at]);
  await until("both to be back", async () => (await names()).length === 2);
});

test("a wrong setup fails at once", async (t) => {
  const work = (config) => share(postgres({ pool: server.pool(t, config), scope: "job" }), options, assert.fail);
  await assert.rejects(work({ user: "secret:wrong" }), { kind: "denied", message: /check the user/ });
  await assert.rejects(work({ user: "secret" }), { kind: "denied", message: /check the password/ });
  await assert.rejects(work({ ssl: true }), { kind: "denied", message: /without the TLS/ });
  await assert.rejects(work({ connectionString: "postgres://a:b:c:d" }), { kind: "invalid" });
  const absent = urlAt(server.routes["through PgBouncer"]).replace(/postgres$/, "absent");
  await assert.rejects(work({ connectionString: absent }), /check the database's name/);
});

describe("the application's pool", () => {
  test("can be exhausted, and lends the store nothing", async (t) => {
    const [pool, schema] = [server.pool(t, { max: 1 }), newSchema()];
    const taken = await pool.connect();
    t.after(() => taken.release());
    const worker = startWorker(t, postgres({ pool, schema, scope: "job" }), options);
    await (await worker.hold()).checkpoint("1");
    assert.deepEqual([pool.totalCount, pool.waitingCount], [1, 0]);
  });

  test("can be kept whole by ten handlers, which lose no hold", async (t) => {
    const [pool, keys] = [server.pool(t), Array.from({ length: 10 }, (_, n) => `key-${n}`)];
    let [starts, clients] = [0, 0];
    await share(postgres({ pool, schema: newSchema(), scope: "job" }), { keys, ...quiet }, async (lease) => {
      starts++;
      const client = await pool.connect();
      try {
        clients++;
        await until("every client to be taken", () => clients >= 10);
        await lease.checkpoint("1");
        await lease.finish();
      } finally {
        client.release();
      }
    });
    assert.equal(starts, 10);
  });

  test("gives any number of stores two connections, made with its class, password and hooks", async (t) => {
    await server.query("ALTER ROLE secret PASSWORD 'plain'");
    const [schema, calls] = [newSchema(), []];
    await storeAt(t, server.port, schema).open(quiet);
    class Client extends pg.Client {}
    const pool = new pg.Pool({
      ...{ host: "127.0.0.1", port: server.port, user: "secret", database: "postgres", password: "plain", Client },
      onConnect: async (client) => calls.push(client instanceof Client && "onConnect"),
      verify: (_, done) => done(void calls.push("verify")),
    }).on("connect", () => calls.push("connect"));
    const workers = ["a", "b", "c"].map((scope) => startWorker(t, postgres({ pool, schema, scope }), { keys: ["a"] }));
    await Promise.all(workers.map((worker) => worker.hold()));
    assert.deepEqual(calls.slice(0, 3), ["onConnect", "connect", "verify"]);
    const sessions = () => server.query("SELECT FROM pg_stat_activity WHERE usename = 'secret'");
    await until("two connections", async () => (await sessions()).length === 2);
    await Promise.all(workers.map((worker) => worker.stop()));
    await pool.end();
    await until("none", async () => (await sessions()).length === 0);
  });

  test("need not be ended for the process to exit, even while a connection is unanswered", async (t) => {
    const silent = await startGate(t, server.port, { delayMs: Infinity });
    const code = `
      const [{ lock, share }, { postgres }, pg] = ["leasekit", "leasekit/postgres", "pg"].map(require);
      const [store, silent] = process.argv.slice(1).map((connectionString) =>
        postgres({ pool: new pg.Pool({ connectionString }), schema: "${newSchema()}", scope: "job" }));
      (async () => {
        await share(store, { keys: ["a"] }, (lease) => lease.finish());
        await lock(store, "a").run(() => {});
        await share(silent, { keys: ["a"], signal: AbortSignal.timeout(100) }, () => {});
        setTimeout(() => console.log("left:", process.getActiveResourcesInfo().filter((it) => /TCP/.test(it))), 500);
      })();`;
    const output = await run(process.execPath, ["-e", code, urlAt(server.port), urlAt(silent.port)], {
      cwd: join(root, "tests"),
    });
    assert.match(output, /left: \[\]/);
  });
});
