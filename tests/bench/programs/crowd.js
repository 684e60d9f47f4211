// A worker with default settings, which prints how many keys it runs: URL SCHEMA KEYS. It stops at SIGTERM.
import { once } from "node:events";
import { share } from "leasekit";
import { postgres } from "leasekit/postgres";
import pg from "pg";

const [connectionString, schema, count] = process.argv.slice(2);
const pool = new pg.Pool({ connectionString });
const keys = Array.from({ length: Number(count) }, (_, n) => `tenant-${n}`);
const stop = new AbortController();
process.once("SIGTERM", () => stop.abort());

let [running, printed] = [0, 0];
setInterval(() => {
  if (running !== printed) console.log(`running ${running}`);
  printed = running;
}, 100).unref();

await share(postgres({ pool, schema, scope: "tenants" }), { keys, signal: stop.signal }, async (lease) => {
  running++;
  await once(lease.signal, "abort");
  running--;
});
await pool.end();
