import assert from "node:assert/strict";
import { after, test } from "node:test";
import { postgres } from "leasekit/postgres";
import { newSchema, startPostgres } from "./server.js";

const server = await startPostgres();
after(server.stop);

test("a page has about 1 MB, however well its cursors compress and wherever they are kept", async (t) => {
  const schema = newSchema();
  const store = postgres({ pool: server.pool(t), schema, scope: "job" });
  await store.open();
  t.after(() => store.close());
  const cursor = "jsonb_build_object('leasekitCursor', jsonb_build_object('S', repeat('x', 65536)))";
  await server.query(`
    INSERT INTO ${schema}.leases SELECT 'job', n, jsonb_build_object('leaseKey', jsonb_build_object('S', n::text))
      || CASE WHEN n < 150 THEN ${cursor} ELSE '{}' END FROM generate_series(100, 199) AS n;
    INSERT INTO ${schema}.leases_holds SELECT 'job', n, '1', 1, ${cursor} FROM generate_series(150, 199) AS n`);
  const keys = [];
  for (let page = {}; page.next || !page.rows; ) {
    page = await store.scan(page.next);
    assert(page.rows.join("").length < 1_100_000);
    keys.push(...page.rows.map((row) => Number(JSON.parse(row).leaseKey.S)));
  }
  assert.deepEqual(
    keys,
    Array.from({ length: 100 }, (_, n) => n + 100),
  );
});
