// Copies pages in transactions, and takes turns at a lock, until SIGTERM: PACKAGE URL NAME [SCOPE].
import { createRequire } from "node:module";
import { setTimeout as sleep } from "node:timers/promises";
import pg from "pg";

const [folder, connectionString, worker, scope] = process.argv.slice(2);
const load = createRequire(`${folder}/package.json`);
const [{ lock, share }, { postgres }] = [load("leasekit"), load("leasekit/postgres")];
const pool = new pg.Pool({ connectionString, max: 20 });
const store = postgres({ pool, ...(scope && { scope }) });
const stop = new AbortController();
process.once("SIGTERM", () => stop.abort());

async function inTransaction(work) {
  const client = await pool.connect();
  try {
    await client.query("BEGIN");
    await work(client);
    await client.query("COMMIT");
    client.release();
  } catch (error) {
    client.release(true);
    throw error;
  }
}

async function copy(hold) {
  for (let page = Number(hold.cursor ?? 0) + 1; !hold.signal.aborted; page++) {
    await inTransaction(async (client) => {
      await client.query("INSERT INTO pages VALUES ($1, $2, $3)", [hold.key, page, worker]);
      await store.checkpointIn(client, hold, String(page));
      await sleep(50);
    });
  }
}

/** Two turns at once would both count on from the same number. */
async function takeTurns() {
  const counting = lock(store, "counting");
  while (!stop.signal.aborted) {
    await counting.run((turn) =>
      inTransaction(async (client) => {
        const { rows } = await client.query("SELECT count(*) + 1 AS next FROM pages WHERE key = 'turns'");
        await sleep(50);
        await client.query("INSERT INTO pages VALUES ('turns', $1, $2)", [rows[0].next, worker]);
        await store.checkpointIn(client, turn);
      }),
    );
  }
}

const keys = Array.from({ length: 12 }, (_, number) => `tenant-${number}`);
await Promise.all([share(store, { keys, worker, signal: stop.signal }, copy), takeTurns()]);
await pool.end();
