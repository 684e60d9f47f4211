// The tables and routines that version 0.1 left, under this one.
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { after, test } from "node:test";
import { CheckpointRefused } from "leasekit";
import { status } from "leasekit/operate";
import { postgres } from "leasekit/postgres";
import { command, root } from "../../support/paths.js";
import { run } from "../../support/processes.js";
import { startWorker } from "../../support/share.js";
import { startPostgres, urlAt } from "./server.js";

const server = await startPostgres();
after(server.stop);
const dump = readFileSync(join(root, "tests/fixtures/formats/postgres/dump.sql"), "utf8");
const options = { keys: ["new"], leaseDurationMs: 10_000 };

async function setUp(t, schema, user) {
  await server.query(dump.replaceAll("sample", schema));
  const pool = server.pool(t, { user });
  const connect = async () => {
    const client = await pool.connect();
    t.after(() => client.release(true));
    return client;
  };
  const store = postgres({ pool, schema, scope: "leases" });
  const checkpoints = async () => Object.fromEntries((await status(store)).leases.map((it) => [it.key, it.checkpoint]));
  return { store, connect, checkpoints };
}

test("workers that start together replace the routines, and an old worker's open transaction still commits", async (t) => {
  const { store, connect, checkpoints } = await setUp(t, "live");
  const [old, client, news] = [await connect(), await connect(), []];
  const progress = { leaseKey: { S: "transacted" }, leasekitCursor: { S: "page-10" } };
  const request = { scope: "leases", key: "transacted", token: "1798569624050", progress };
  await old.query("BEGIN");
  await old.query("SELECT live.leases_checkpoint($1)", [request]);

  const stores = Array.from({ length: 8 }, () => postgres({ pool: server.pool(t), schema: "live", scope: "leases" }));
  await Promise.all(
    stores.map((it) => it.open({ logger: { info: (text) => news.push(text) } }).then(() => it.close())),
  );
  assert.match(news[0], /^brought the routines of .* up to date$/);
  await old.query("COMMIT");
  await client.query("BEGIN");
  await store.checkpointIn(client, await startWorker(t, store, options).hold(), "1");
  await client.query("COMMIT");
  assert.deepEqual(await checkpoints(), { new: "1", plain: "page-3", transacted: "page-10" });
  // Version 0.1 starts only on this.
  assert.deepEqual(await server.query("SELECT live.leases_format() AS format"), [{ format: 1 }]);
});

test("a worker that may not replace them works, and its checkpointIn names the script that does", async (t) => {
  await server.query("CREATE ROLE app LOGIN");
  const { store, connect, checkpoints } = await setUp(t, "locked", "app");
  await server.query("GRANT USAGE ON SCHEMA locked TO app; GRANT ALL ON ALL TABLES IN SCHEMA locked TO app");
  const [lease, client] = [await startWorker(t, store, options).hold(), await connect()];
  await lease.checkpoint("plain");
  await client.query("BEGIN");
  await assert.rejects(store.checkpointIn(client, lease, "1"), {
    constructor: CheckpointRefused,
    message: /leasekit schema/,
  });

  const script = await run(command, ["schema", "--store", `${urlAt(server.port, "app")}?leasekit_schema=locked`]);
  for (const _ of [1, 2]) await server.query(script);
  await client.query("ROLLBACK; BEGIN; CREATE TEMPORARY TABLE effect ()");
  await store.checkpointIn(client, lease, "1");
  await client.query("COMMIT");
  assert.deepEqual(await checkpoints(), { new: "1", plain: "page-3", transacted: "page-9" });
});
