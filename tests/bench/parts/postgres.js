// Measures the PostgreSQL store on a loopback server with its default settings.
import { join } from "node:path";
import { share } from "leasekit";
import { postgres } from "leasekit/postgres";
import { start } from "../../support/processes.js";
import { aborted, sleep, until } from "../../support/wait.js";
import { newSchema, startPostgres, urlAt } from "../../system/postgres/server.js";
import { ask, release } from "../programs.js";
import { median, printTable } from "../report.js";

const [ROUNDS, KEYS, WORKERS, REST_S] = [3000, 10_000, 10, 30];
const server = await startPostgres({ settings: { shared_preload_libraries: "pg_stat_statements" } });
const end = new AbortController();
const [pool, url] = [server.pool(end, { max: 30 }), urlAt(server.port)];
await server.query("CREATE EXTENSION pg_stat_statements");

/** The median microseconds of each kind of call. Each takes turns with its bare twin, so that both meet the same machine. */
async function measure(store, schema, lease) {
  const [client, times] = [await pool.connect(), [[], [], [], []]];
  const bare = `UPDATE ${schema}.bare SET counter = counter + 1, cursor = $1 WHERE key = 'a' AND counter >= 0`;
  const transact = async (cursor, checkpoints) => {
    await client.query("BEGIN");
    await client.query(bare, [cursor]);
    if (checkpoints) await store.checkpointIn(client, lease, cursor);
    await client.query("COMMIT");
  };
  const kinds = [(it) => pool.query(bare, [it]), (it) => lease.checkpoint(it), transact, (it) => transact(it, true)];
  for (const pair of [
    [0, 1],
    [2, 3],
  ]) {
    for (let round = 0; round < ROUNDS; round++) {
      for (const kind of pair) {
        const began = performance.now();
        await kinds[kind](`${kind}-${round}`);
        times[kind].push((performance.now() - began) * 1000);
      }
    }
  }
  client.release();
  return times.map(median);
}

async function checkpoints() {
  const schema = newSchema();
  const store = postgres({ pool, schema, scope: "leases" });
  await server.query(`CREATE SCHEMA ${schema}; CREATE TABLE ${schema}.bare (key text PRIMARY KEY, counter bigint, cursor text);
    INSERT INTO ${schema}.bare VALUES ('a', 0, '')`);
  const rows = [
    [
      "Rust",
      ...(await ask([join(release, "examples/copier"), ["measure", url, schema, String(ROUNDS)]], {
        stdio: ["ignore", "pipe", "ignore"],
      })),
    ],
  ];
  await share(store, { keys: ["node"] }, async (lease) => {
    rows.push(["Node", ...(await measure(store, schema, lease))]);
    await lease.finish();
  });
  return rows;
}

async function idle() {
  const [schema, stop, held] = [newSchema(), new AbortController(), Array(WORKERS).fill(0)];
  const keys = Array.from({ length: KEYS }, (_, n) => `key-${n}`);
  const workers = held.map((_, index) =>
    share(
      postgres({ pool: server.pool(end), schema, scope: "leases" }),
      { keys, signal: stop.signal },
      async (lease) => {
        held[index]++;
        await aborted(lease.signal);
        held[index]--;
      },
    ),
  );
  await until("even shares", () => held.every((count) => count === KEYS / WORKERS), { timeoutMs: 300_000 });
  await sleep(20_000);
  await server.query("SELECT pg_stat_statements_reset()");
  await sleep(REST_S * 1000);
  const [{ calls }] = await server.query("SELECT sum(calls) AS calls FROM pg_stat_statements");
  stop.abort();
  await Promise.all(workers);
  return calls / REST_S;
}

/** Seconds from the kill of one of two commands until the other runs all their keys. */
async function takeover() {
  const [store, keys] = [
    `${url}?scope=leases&leasekit_schema=${newSchema()}`,
    Array.from({ length: 20 }, (_, n) => `key-${n}`),
  ];
  const args = ["run", "--store", store, "--keys", keys.join(), "--", "sh", "-c", "echo started; exec sleep 600"];
  const starts = (worker) => worker.output.match(/^started$/gm)?.length ?? 0;
  const doomed = start(join(release, "leasekit"), args);
  await until("the first worker", () => starts(doomed) === 20);
  const survivor = start(join(release, "leasekit"), args);
  await until("the second worker", () => starts(survivor) === 10);
  await sleep(5000 + Math.random() * 3333);
  await doomed.kill();
  const began = performance.now();
  await until("the takeover", () => starts(survivor) === 20);
  const seconds = (performance.now() - began) / 1000;
  await survivor.stop();
  return seconds;
}

const runs = [await checkpoints(), await checkpoints(), await checkpoints()];
printTable(
  `Median µs of ${ROUNDS} calls; medians of ${runs.length} runs`,
  ["Host", "Bare UPDATE", "checkpoint", "Transaction", "With checkpointIn"],
  runs[0].map(([host, ...cells], row) => [host, ...cells.map((_, at) => median(runs.map((run) => run[row][at + 1])))]),
);
const [statements, takeovers] = [await idle(), await Promise.all(Array.from({ length: 9 }, takeover))];
printTable(
  `${(await server.query("SELECT version()"))[0].version}; D = 10 s`,
  ["Figure", "Value"],
  [
    [`Statements a second, ${KEYS} idle keys on ${WORKERS} workers`, statements],
    ["Seconds from a kill until its keys run, median of 9", median(takeovers)],
    ["The same, worst", Math.max(...takeovers)],
  ],
);
end.abort();
await server.stop();
