// Measures the Python wheel: its memory for held keys, its scheduler beside Node's, and its consumer beside kcl-rs.
import { join } from "node:path";
import { startDynoxide, tableName } from "../../support/dynoxide.js";
import { root } from "../../support/paths.js";
import { start } from "../../support/processes.js";
import { sleep, until } from "../../support/wait.js";
import { newSchema, startPostgres, urlAt } from "../../system/postgres/server.js";
import { startKinesis } from "../../system/streams/streams.js";
import { ask, node, usage } from "../programs.js";
import { figure, median, printTable } from "../report.js";

const [RECORDS, RUNS] = [240_000, 3];
const [database, dynamo, kinesis] = await Promise.all([startPostgres(), startDynoxide(), startKinesis()]);
const options = {
  env: { ...dynamo.env, AWS_ENDPOINT_URL_KINESIS: kinesis.endpoint },
  stdio: ["ignore", "pipe", "ignore"],
};
const python = (name, ...args) => [
  join(root, "target/bench/python/bin/python"),
  [join(root, `tests/bench/python/${name}.py`), ...args],
];
const newUrl = () => `${urlAt(database.port)}?scope=bench&leasekit_schema=${newSchema()}`;

/** The medians of each side's figures. The sides take turns. */
async function compare(sides, measure) {
  const samples = sides.map(() => []);
  for (let run = 0; run < RUNS; run++) for (const [at, side] of sides.entries()) samples[at].push(await measure(side));
  return samples[0][0].map((_, row) => samples.map((runs) => median(runs.map((run) => run[row]))));
}

const holder = start(...python("worker", "asyncio", "hold", newUrl()), options);
await until("5,000 holds", () => holder.output);
await sleep(20_000);
printTable("5,000 held keys under asyncio", ["Peak memory, MiB"], [[usage(holder.pid).peakMib]]);
await holder.kill();

const workers = ["Node", "threads", "asyncio"];
const inNode = () => node("scheduler", ["leasekit", "runs", urlAt(database.port), newSchema(), 20]);
const [rates] = await compare(workers, async (side) => [
  await ask(side === "Node" ? inNode() : python("worker", side, "runs", newUrl()), options),
]);
printTable("The scheduler on PostgreSQL", ["", ...workers], [["Runs a second, 20 at a time", ...rates]]);

const stream = await kinesis.createStream(8);
await stream.produce(RECORDS, 100);
const consumers = ["kcl-rs", "threads", "asyncio"];
const rows = await compare(consumers, async (side) => {
  const [startedAt, child] = [performance.now(), start(...python("consumer", side, stream.name, tableName()), options)];
  const reaches = (records) => {
    const probe = () => child.output.split("\n").reduce((sum, line) => sum + Number(line), 0) >= records;
    return until(`${records} records of ${side}`, probe, { timeoutMs: 600_000 });
  };
  await reaches(1);
  const seconds = (performance.now() - startedAt) / 1000;
  await reaches(RECORDS);
  const { cpuMs, peakMib } = usage(child.pid);
  await child.kill();
  return [seconds, (1000 * cpuMs) / RECORDS, peakMib];
});
const names = ["Process start to the first record, s", "CPU per record, start-up included, µs", "Peak memory, MiB"];
const title = `Draining ${figure(RECORDS)} records of 100 bytes from 8 shards, medians of ${RUNS} runs`;
printTable(
  title,
  ["", ...consumers],
  rows.map((row, at) => [names[at], ...row]),
);
await Promise.all([database.stop(), dynamo.stop(), kinesis.stop()]);
