import assert from "node:assert/strict";
import { after, test } from "node:test";
import { directory, LeaseManager, lock, once, share } from "leasekit";
import { consume } from "leasekit/kinesis";
import { status } from "leasekit/operate";
import { postgres } from "leasekit/postgres";
import { sqlite } from "leasekit/sqlite";
import { command, scratch } from "../../support/paths.js";
import { fakeAws, freePort, start } from "../../support/processes.js";
import { kinesisClient } from "../streams/streams.js";
import { newSchema, startPostgres, urlAt } from "./server.js";

const server = await startPostgres();
after(server.stop);
const UPGRADE = /needs a scope.*must give scope "leases"/;
const job = ["run", "--keys", "a", "--", "sh", "-c", "echo finish >&3"];
const finish = (store, key) => share(store, { keys: [key], logger: { warn() {} } }, (lease) => lease.finish());

async function expect(code, words, [name, ...args], query) {
  const store = `${urlAt(server.port)}?${query}`;
  const child = start(command, [name, "--store", store, ...args], { cwd: scratch(), env: fakeAws() });
  assert.equal((await child.closed).code, code, child.output);
  assert.match(child.output, words);
}

test("whatever runs or reads keys needs a scope, and is told the old one", async (t) => {
  const schema = newSchema();
  const store = postgres({ pool: server.pool(t), schema });
  const client = kinesisClient(`http://127.0.0.1:${await freePort()}`);
  await assert.rejects(finish(store, "a"), { name: "RangeError", message: UPGRADE });
  await assert.rejects(consume(store, { client, stream: "clicks" }, assert.fail), UPGRADE);
  await assert.rejects(directory(store), UPGRADE);
  assert.throws(() => new LeaseManager(store), UPGRADE);
  await expect(2, UPGRADE, job, `leasekit_schema=${schema}`);
  assert.deepEqual(await server.query("SELECT FROM pg_namespace WHERE nspname = $1", [schema]), []);
});

test("locks and once need none, and are in the scope `leases`", async (t) => {
  const schema = newSchema();
  const store = postgres({ pool: server.pool(t), schema });
  await lock(store, "report").run(() => {});
  await once(store, "bill", { period: "march" }, () => {});
  await expect(0, /done already/, ["once", "bill", "--period", "march", "--", "false"], `leasekit_schema=${schema}`);
  assert.deepEqual(await server.query(`SELECT DISTINCT scope FROM ${schema}.leases`), [{ scope: "leases" }]);
});

test("an operator gets the only scope, or a list", async (t) => {
  const [pool, schema] = [server.pool(t), newSchema()];
  const keys = async (scope) => (await status(postgres({ pool, schema, scope }))).leases.map(({ key }) => key);
  await postgres({ pool, schema }).open();
  assert.deepEqual(await keys(), []);
  await finish(postgres({ pool, schema, scope: "billing" }), "acme");
  assert.deepEqual(await keys(), ["acme"]);
  await expect(0, /acme/, ["status"], `leasekit_schema=${schema}`);
  await finish(postgres({ pool, schema, scope: "mail" }), "globex");
  await assert.rejects(keys(), { name: "RangeError", message: /has the scopes "billing", "mail"; name one/ });
  await expect(2, /has the scopes "billing", "mail"; name one/, ["status"], `leasekit_schema=${schema}`);
  assert.deepEqual(await keys("mail"), ["globex"]);
});

test("the scope of another's worker rows is refused", async (t) => {
  const words = /kept for the worker rows of "s1"/;
  assert.throws(() => postgres({ pool: server.pool(t), scope: "s1-leasekit" }), words);
  assert.throws(() => sqlite({ path: `${scratch()}/leases.db`, scope: "s1-leasekit" }), words);
  await expect(2, words, job, "scope=s1-leasekit");
});

test("Prisma's `schema` does not move a lock, and tables that it once made are not left in silence", async (t) => {
  const pool = server.pool(t, { connectionString: `${urlAt(server.port)}?schema=public` });
  const tryLock = ["lock", "prisma", "--wait", "0s", "--", "true"];
  await lock(postgres({ pool }), "prisma").run(() => expect(75, /held by someone else/, tryLock, "schema=public"));
  await postgres({ pool, schema: "public" }).open();
  await expect(1, /add leasekit_schema=public to go on/, tryLock, "schema=public");
  for (const schema of ["public", "leasekit"]) await expect(0, /^/, tryLock, `schema=public&leasekit_schema=${schema}`);
});

test("a name that the command would read from the pool's URL is not ignored", (t) => {
  for (const [parameter, option] of [
    ["scope", "scope"],
    ["leasekit_scope", "scope"],
    ["table", "table"],
    ["leasekit_schema", "schema"],
  ]) {
    const pool = server.pool(t, { connectionString: `${urlAt(server.port)}?sslmode=disable&${parameter}=jobs` });
    assert.throws(() => postgres({ pool }), new RegExp(`names the ${option} "jobs"`));
    assert.doesNotThrow(() => postgres({ pool, [option]: "jobs" }));
  }
});
