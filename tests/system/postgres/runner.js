// The twin of the Rust example `runner`: `work URL PLACE`.
import { setTimeout as sleep } from "node:timers/promises";
import { dynamodb } from "leasekit/dynamodb";
import { postgres } from "leasekit/postgres";
import { scheduler } from "leasekit/scheduler";
import pg from "pg";
import { clientFor } from "../../support/dynoxide.js";

const [, connectionString, place] = process.argv.slice(2);
const store =
  connectionString === "dynamodb"
    ? dynamodb({ client: clientFor(process.env.AWS_ENDPOINT_URL), table: place })
    : postgres({ pool: new pg.Pool({ connectionString }), schema: place, scope: "leases" });
const microseconds = () => process.hrtime.bigint() / 1000n;

await scheduler(store, "sync").run({ worker: "node", concurrency: 40, leaseDurationMs: 3000 }, async (run) => {
  const began = microseconds();
  await sleep(2);
  if (run.token % 7n === 0n) await run.checkpoint(String(began));
  const ended = microseconds();
  if (run.held && !run.signal.aborted) console.log(`ran ${run.key} ${run.token} ${began} ${ended}`);
});
