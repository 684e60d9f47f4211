// Measures the scheduler in Node, beside pg-boss and graphile-worker, on loopback servers with their default settings.
import { join } from "node:path";
import { dynamodb } from "leasekit/dynamodb";
import { postgres } from "leasekit/postgres";
import { scheduler } from "leasekit/scheduler";
import { startDynoxide, tableName } from "../../support/dynoxide.js";
import { root } from "../../support/paths.js";
import { start } from "../../support/processes.js";
import { startProxy } from "../../support/proxy.js";
import { sleep, until } from "../../support/wait.js";
import { newSchema, startPostgres, urlAt } from "../../system/postgres/server.js";
import { ask, rust, usage } from "../programs.js";
import { median, printTable } from "../report.js";

const [ROUNDS, REST_S, MILLION] = [3, 20, 1_000_000];
const SIDES = ["leasekit", "pg-boss", "graphile-worker", "bare SQL"];
const server = await startPostgres({ settings: { shared_preload_libraries: "pg_stat_statements" } });
const [dynamo, end, url] = [await startDynoxide(), new AbortController(), urlAt(server.port)];
await server.query("CREATE EXTENSION pg_stat_statements");

/** pg-boss needs Node 22, so every side gets it. */
const program = (...args) => [
  join(root, "target/node-22"),
  [join(root, "tests/bench/programs/scheduler.js"), ...args.map(String)],
];
const options = { env: dynamo.env, stdio: ["ignore", "pipe", "ignore"] };
const keysIn = (schema) => scheduler(postgres({ pool: server.pool(end), schema }), "bench");

async function measure(side, what, number, { at = url, schema = newSchema() } = {}) {
  return ask(program(side, what, at, schema, number), options);
}

/** The median of each. They take turns, so that all meet the same machine. */
async function inTurns(...measures) {
  const figures = measures.map(() => []);
  for (let round = 0; round < ROUNDS; round++) {
    for (const [index, next] of measures.entries()) figures[index].push(await next());
  }
  return figures.map(median);
}

const compare = (what, number, ...more) => inTurns(...SIDES.map((side) => () => measure(side, what, number)), ...more);

/** A new schema with so many keys whose timers are far away. */
async function withSleepers(count) {
  const schema = newSchema();
  const [keys, at] = [keysIn(schema), new Date("2999-01-01")];
  for (let first = 0; first < count; first += 10_000) {
    const some = Array.from({ length: Math.min(count, 10_000) }, (_, index) => `asleep-${first + index}`);
    await keys.schedule(some, { at });
  }
  await server.query("VACUUM ANALYZE");
  await server.query("CHECKPOINT");
  return schema;
}

/** An idle worker's statements a second, and its resident MiB. */
async function idle(schema) {
  const worker = start(...program("leasekit", "idle", url, schema), options);
  await sleep(5000);
  await server.query("SELECT pg_stat_statements_reset()");
  await sleep(REST_S * 1000);
  const [{ calls }] = await server.query("SELECT sum(calls) AS calls FROM pg_stat_statements");
  const { mib } = usage(worker.pid);
  await worker.kill();
  return [calls / REST_S, mib];
}

/** Seconds from the kill of a worker with 20 runs until another runs them all. */
async function takeover() {
  const schema = newSchema();
  await keysIn(schema).wake(Array.from({ length: 20 }, (_, index) => `key-${index}`));
  const launch = () => start(...program("leasekit", "idle", url, schema), options);
  const runsAll = (worker) => until("20 runs", () => worker.output.match(/^started$/gm)?.length === 20);
  const doomed = launch();
  await runsAll(doomed);
  const survivor = launch();
  await sleep(5000 + Math.random() * 3333);
  await doomed.kill();
  const began = performance.now();
  await runsAll(survivor);
  await survivor.kill();
  return (performance.now() - began) / 1000;
}

async function writesOfOneRun() {
  const proxy = await startProxy({ after: (close) => end.signal.addEventListener("abort", close) }, dynamo.endpoint);
  const keys = scheduler(
    dynamodb({ client: dynamo.client({ endpoint: proxy.endpoint }), table: tableName() }),
    "bench",
  );
  const cycle = () => keys.wake("a").then(() => keys.runDue({}, () => {}));
  await cycle();
  proxy.operations.length = 0;
  await cycle();
  return proxy.operations.filter((operation) => /^(Update|Put|Delete|Transact|BatchWrite)/.test(operation)).length;
}

/** It holds back vacuum, as a long report does. */
async function besideOldTransaction(work) {
  const client = await server.pool(end).connect();
  await client.query("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT txid_current()");
  return work().finally(() => client.query("COMMIT").then(() => client.release()));
}

const rows = [];
for (const inFlight of [20, 100, 1000]) {
  const inRust = () => ask(rust("scheduler", [`${url}?leasekit_schema=${newSchema()}`, inFlight]), options);
  rows.push([`Runs a second, ${inFlight} at a time`, ...(await compare("runs", inFlight, inRust))]);
}
rows.push(
  ["With 20, beside an open transaction", ...(await besideOldTransaction(() => compare("runs", 20)))],
  ["Wakes a second, from 16 callers", ...(await compare("wakes", 0))],
  ["From a wake to the handler, median ms", ...(await compare("latency", 100))],
);
printTable((await server.query("SELECT version()"))[0].version, ["", ...SIDES, "leasekit in Rust"], rows);

const [few, many] = [await withSleepers(100), await withSleepers(MILLION)];
const [idleFew, idleMany] = [await idle(few), await idle(many)];
printTable(
  "leasekit, by the keys that sleep",
  ["", "100", "1,000,000"],
  [
    [
      "Runs a second, 20 at a time",
      ...(await inTurns(...[few, many].map((schema) => () => measure("leasekit", "runs", 20, { schema })))),
    ],
    ["An idle worker's statements a second", idleFew[0], idleMany[0]],
    ["Its resident MiB", idleFew[1], idleMany[1]],
  ],
);

const takeovers = await Promise.all(Array.from({ length: 9 }, takeover));
const bouncer = urlAt(server.routes["through PgBouncer"]);
printTable(
  "leasekit, with D = 10 s",
  ["Figure", "Value"],
  [
    [
      "From a wake to the handler through PgBouncer, median ms",
      await measure("leasekit", "latency", 30, { at: bouncer }),
    ],
    ["The same on DynamoDB", await measure("leasekit", "latency", 30, { at: "dynamodb" })],
    ["Seconds from a kill until its keys run, median of 9", median(takeovers)],
    ["The same, worst", Math.max(...takeovers)],
    ["Writes for one wake and its run on DynamoDB", await writesOfOneRun()],
  ],
);
end.abort();
await Promise.all([server.stop(), dynamo.stop()]);
