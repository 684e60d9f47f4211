// One Python processor with fan-out, under KCL's MultiLang daemon and under the command. CPU and memory are the daemon's.
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { startDynoxide } from "../../support/dynoxide.js";
import { root, scratch } from "../../support/paths.js";
import { start } from "../../support/processes.js";
import { sleep, until } from "../../support/wait.js";
import { environment, workerLine } from "../../system/streams/fleet.js";
import { python } from "../../system/streams/multilang.js";
import { startKinesis } from "../../system/streams/streams.js";
import { node, release, SMALL_JVM, usage } from "../programs.js";
import { beside, figure, printTable } from "../report.js";

const [RECORDS, SHARDS, WRITES] = [240_000, 8, 1200];
const [dynamo, kinesis] = await Promise.all([startDynoxide(), startKinesis({ stampsEvents: true })]);

const line = (kind, jvmFlags) => (setup) => workerLine(kind, { ...setup, jvmFlags, binary: join(release, "leasekit") });
const KINDS = { KCL: line("daemon", []), "KCL tuned": line("daemon", SMALL_JVM), leasekit: line("python") };

/** Starts a worker on a new table. */
async function launch(lineOf, stream, properties) {
  const [table, DELIVERIES] = [await dynamo.loadTable(), join(scratch(), "deliveries")];
  writeFileSync(DELIVERIES, "");
  const setup = { stream, dynamo, table, name: "bench", durationMs: 10_000, properties };
  const startedAt = performance.now();
  const child = start(...lineOf(setup), { env: { ...environment(dynamo, stream), DELIVERIES }, stdio: "ignore" });
  const lines = () => readFileSync(DELIVERIES, "latin1").split("\n").slice(0, -1);
  const waitFor = (count) =>
    until(`${count} lines`, () => lines().length >= count, { timeoutMs: 600_000, everyMs: count > 1 ? 500 : 20 });
  return { child, startedAt, lines, waitFor };
}

const backlog = await kinesis.createStream(SHARDS);
await backlog.produce(RECORDS, 100);
const drained = [];
for (const lineOf of Object.values(KINDS)) {
  const { child, startedAt, waitFor } = await launch(lineOf, backlog, "");
  await waitFor(1);
  const [seconds, before] = [(performance.now() - startedAt) / 1000, usage(child.pid).cpuMs];
  await waitFor(RECORDS);
  const { cpuMs, peakMib } = usage(child.pid);
  await child.kill();
  drained.push([seconds, (1000 * cpuMs) / RECORDS, (1000 * (cpuMs - before)) / RECORDS, peakMib]);
}
const NAMES = [
  "Process start to the first record, s",
  "CPU per record, start-up included, µs",
  "The same from the first record on, µs",
  "Peak memory, MiB",
];
const rows = NAMES.map((name, at) => [name, drained[0][at], drained[1][at], beside(drained[2][at], drained[0][at])]);
printTable(`Draining ${figure(RECORDS)} records of 100 bytes from ${SHARDS} shards`, ["", ...Object.keys(KINDS)], rows);

const timer = `executableName = ${python}/bin/python ${join(root, "tests/bench/programs/latency.py")}`;
const READERS = { ...KINDS, Node: ({ stream, table }) => node("latency", [stream.name, table]) };
const readers = await Promise.all(
  Object.values(READERS).map(async (lineOf) => {
    const stream = await kinesis.createStream(1);
    await stream.produce(1);
    const reader = await launch(lineOf, stream, timer);
    await reader.waitFor(1);
    return { ...reader, stream };
  }),
);
const ages = [];
for (const { stream, lines } of readers) {
  for (let write = 0; write < WRITES; write++) await Promise.all([stream.produce(10, 100), sleep(25)]);
  // The first fifth warms the worker up.
  ages.push(
    lines()
      .slice(WRITES / 5)
      .map(Number)
      .sort((a, b) => a - b),
  );
}
const quantile = (name, share) => [name, ...ages.map((it) => it[Math.floor(share * (it.length - 1))])];
printTable(
  "From the server's event to the handler, ms, at 40 events of 10 records a second",
  ["", ...Object.keys(READERS)],
  [quantile("Median", 0.5), quantile("99th percentile", 0.99)],
);
process.exit(0);
