// The twin of the Rust example `copier`: `copy URL SCHEMA KEYS` or `consume URL SCHEMA STREAM`.
import { setTimeout as sleep } from "node:timers/promises";
import { share } from "leasekit";
import { consume } from "leasekit/kinesis";
import { postgres } from "leasekit/postgres";
import pg from "pg";
import { kinesisClient } from "../streams/streams.js";

const [job, connectionString, schema, argument] = process.argv.slice(2);
const pool = new pg.Pool({ connectionString, max: 24 }).on("connect", (client) => client.on("error", () => {}));
const [store, stop] = [postgres({ pool, schema, scope: "leases" }), new AbortController()];
const options = { worker: "node", leaseDurationMs: 3000, signal: stop.signal, logger: { warn: console.error } };
process.removeAllListeners("SIGTERM").on("SIGTERM", () => stop.abort());

let transactions = 0;

/** It keeps its client, tries again whatever the error, and now and then swallows one or misses a commit's answer. */
async function transact(kept, insert, values, lease, cursor) {
  while (!lease.signal.aborted) {
    try {
      kept.client ??= await pool.connect();
      const [{ client }, number] = [kept, ++transactions];
      await client.query("BEGIN");
      await client.query(insert, values);
      await store.checkpointIn(client, lease, cursor);
      // So that a fault nearly always finds a transaction open.
      await sleep(100);
      if (number % 60 === 20) await client.query("SELECT 1 / 0").catch(() => {});
      await client.query("COMMIT");
      if (number % 60 === 50) throw new Error("the connection dropped");
      return;
    } catch {
      kept.client?.release(true);
      kept.client = undefined;
      await sleep(20);
    }
  }
  throw lease.signal.reason;
}

if (job === "copy") {
  const insert = `INSERT INTO ${schema}.copies SELECT n, 'node' FROM ${schema}.source WHERE n >= $1 AND n < $2`;
  await share(store, { ...options, keys: argument.split(",") }, async (lease) => {
    const [first, last] = lease.key.split("-").map(Number);
    const kept = {};
    try {
      for (let next = Number(lease.cursor ?? first); next <= last; ) {
        const pace = await pool.query(`TABLE ${schema}.pace`).catch(() => {});
        const end = Math.min(next + (pace?.rows[0].page_rows ?? 10), last + 1);
        await transact(kept, insert, [next, end], lease, String(end));
        next = end;
      }
      await lease.finish();
    } finally {
      kept.client?.release();
    }
  });
} else {
  const insert = `INSERT INTO ${schema}.copies SELECT unnest($1::integer[]), 'node'`;
  const client = kinesisClient(process.env.AWS_ENDPOINT_URL);
  const byShard = {};
  await consume(store, { ...options, client, stream: argument, from: "oldest", maxRecords: 100 }, (batch) => {
    byShard[batch.shard] ??= {};
    return transact(byShard[batch.shard], insert, [batch.records.map(({ data }) => Number(Buffer.from(data)))], batch);
  });
}
process.exit();
