// The twin of the Rust example `copier`: `copy URL SCHEMA KEYS` or `consume URL SCHEMA STREAM`.
import { setTimeout as sleep } from "node:timers/promises";
import { share } from "leasekit";
import { consume } from "leasekit/kinesis";
import { postgres } from "leasekit/postgres";
import pg from "pg";
import { kinesisClient } from "../kinesis/streams.js";

const [job, connectionString, schema, argument] = process.argv.slice(2);
const pool = new pg.Pool({ connectionString, max: 24 }).on("connect", (client) => client.on("error", () => {}));
const [store, stop] = [postgres({ pool, schema, scope: "leases" }), new AbortController()];
const options = { worker: "node", leaseDurationMs: 3000, signal: stop.signal, logger: { warn: console.error } };
process.removeAllListeners("SIGTERM").on("SIGTERM", () => stop.abort());

async function transact(insert, values, lease, cursor) {
  const client = await pool.connect();
  try {
    await client.query("BEGIN");
    await client.query(insert, values);
    await store.checkpointIn(client, lease, cursor);
    // So that a fault nearly always finds a transaction open.
    await sleep(100);
    await client.query("COMMIT");
    client.release();
  } catch (error) {
    client.release(true);
    throw error;
  }
}

if (job === "copy") {
  const insert = `INSERT INTO ${schema}.copies SELECT n, 'node' FROM ${schema}.source WHERE n >= $1 AND n < $2`;
  await share(store, { ...options, keys: argument.split(",") }, async (lease) => {
    const [first, last] = lease.key.split("-").map(Number);
    for (let next = Number(lease.cursor ?? first); next <= last; ) {
      if (lease.signal.aborted) return;
      const [pace] = (await pool.query(`TABLE ${schema}.pace`)).rows;
      const end = Math.min(next + pace.page_rows, last + 1);
      await transact(insert, [next, end], lease, String(end));
      next = end;
    }
    await lease.finish();
  });
} else {
  const insert = `INSERT INTO ${schema}.copies SELECT unnest($1::integer[]), 'node'`;
  const client = kinesisClient(process.env.AWS_ENDPOINT_URL);
  await consume(store, { ...options, client, stream: argument, from: "oldest", maxRecords: 100 }, (batch) =>
    transact(insert, [batch.records.map(({ data }) => Number(Buffer.from(data)))], batch),
  );
}
process.exit();
