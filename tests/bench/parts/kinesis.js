// One worker drains a backlog from an empty table. CPU and memory are the whole process's, from its start.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { startDynoxide } from "../../support/dynoxide.js";
import { environment, workerLine } from "../../system/streams/fleet.js";
import { startKinesis } from "../../system/streams/streams.js";
import { java, release, SMALL_JVM, usage } from "../programs.js";
import { beside, figure, median, printTable } from "../report.js";

const [RECORDS, RUNS] = [240_000, 3];

const [dynamo, kinesis] = await Promise.all([startDynoxide(), startKinesis()]);
const stream = await kinesis.createStream(8);
await stream.produce(RECORDS, 100);

const setup = { stream, name: "bench", durationMs: 10_000, output: "counts", binary: join(release, "leasekit") };
const kcl = (flags) => (table) => java("StreamWorker", [stream.name, table, "bench", 10_000, "counts"], flags);
const KINDS = {
  KCL: kcl([]),
  "KCL tuned": kcl(SMALL_JVM),
  Rust: (table) => workerLine("rust", { ...setup, table }),
  Node: (table) => workerLine("node", { ...setup, table }),
};

async function measure(kind) {
  const line = KINDS[kind](await dynamo.loadTable());
  const startedAt = performance.now();
  const child = spawn(...line, { env: environment(dynamo, stream), stdio: ["ignore", "pipe", "ignore"] });
  process.once("exit", () => child.kill("SIGKILL"));
  let [count, firstAt] = [0, undefined];
  // The command prints every record, which is more work than the others do.
  for await (const line of createInterface(child.stdout)) {
    firstAt ??= performance.now();
    count += kind === "Rust" ? 1 : Number(line);
    if (count >= RECORDS) break;
  }
  if (count < RECORDS) throw new Error(`${kind} stopped after ${count} records`);
  const { cpuMs, peakMib } = usage(child.pid);
  child.kill("SIGKILL");
  await once(child, "exit");
  return [(firstAt - startedAt) / 1000, (1000 * cpuMs) / RECORDS, peakMib];
}

process.setMaxListeners(0);
const samples = Object.fromEntries(Object.keys(KINDS).map((kind) => [kind, []]));
for (let run = 0; run < RUNS; run++) for (const kind in KINDS) samples[kind].push(await measure(kind));

const rows = ["Process start to the first record, s", "CPU per record, µs", "Peak memory, MiB"].map((name, at) => {
  const [shipped, tuned, ...ours] = Object.values(samples).map((runs) => median(runs.map((run) => run[at])));
  return [name, shipped, tuned, ...ours.map((value) => beside(value, shipped))];
});
const title = `Draining ${figure(RECORDS)} records of 100 bytes from 8 shards, medians of ${RUNS} runs`;
printTable(title, ["", ...Object.keys(KINDS)], rows);
process.exit(0);
