// One worker drains a backlog from an empty table. CPU and memory are the whole process's, from its start.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { createInterface } from "node:readline";
import { startDynoxide } from "../support/dynoxide.js";
import { command } from "../support/paths.js";
import { environment, workerLine } from "./fleet.js";
import { startKinesis } from "./streams.js";

const [records = 240_000, runs = 3] = process.argv.slice(2).map(Number);
const KCL = "3.5.1";
const TICK_MICROSECONDS = 10_000;

const [dynamo, kinesis] = await Promise.all([startDynoxide(), startKinesis()]);
const stream = await kinesis.createStream(8);
await stream.produce(records, 100);

async function measure(kind) {
  const binary = command.replace(/debug(?=\/leasekit$)/, "release");
  const setup = { stream, table: await dynamo.loadTable(), name: "bench", durationMs: 10_000, output: "counts" };
  const startedAt = performance.now();
  const options = { env: environment(dynamo, stream), stdio: ["ignore", "pipe", "ignore"] };
  const child = spawn(...workerLine(kind, { ...setup, binary, jvmFlags: [] }), options);
  process.on("exit", () => child.kill("SIGKILL"));
  let [count, firstAt] = [0, undefined];
  // The command prints every record, which is more work than the others do.
  for await (const line of createInterface(child.stdout)) {
    firstAt ??= performance.now();
    count += kind === "rust" ? 1 : Number(line);
    if (count >= records) break;
  }
  if (count < records) throw new Error(`${kind} stopped after ${count} records`);
  const [user, system] = readFileSync(`/proc/${child.pid}/stat`, "utf8").split(") ")[1].split(" ").slice(11, 13);
  const [, peakKib] = readFileSync(`/proc/${child.pid}/status`, "utf8").match(/VmHWM:\s*(\d+)/);
  child.kill("SIGKILL");
  await once(child, "exit");
  const cpu = ((Number(user) + Number(system)) * TICK_MICROSECONDS) / records;
  return { first: (firstAt - startedAt) / 1000, cpu, memory: peakKib / 1024 };
}

const results = new Map([KCL, "rust", "node"].map((kind) => [kind, []]));
for (let run = 0; run < runs; run++) {
  for (const [kind, samples] of results) {
    samples.push(await measure(kind));
    console.error(kind, samples.at(-1));
  }
}

const median = (kind, name) =>
  results
    .get(kind)
    .map((sample) => sample[name])
    .sort((a, b) => a - b)[runs >> 1];
console.log(`${records} records of 100 bytes on 8 shards; medians of ${runs}, and ratios to KCL ${KCL}\n`);
console.log("| | First record, s | CPU per record, µs | Peak memory, MiB |\n|---|---|---|---|");
for (const kind of results.keys()) {
  const cell = (name) => `${median(kind, name).toFixed(1)} (${(median(kind, name) / median(KCL, name)).toFixed(2)})`;
  console.log(`| ${kind} | ${["first", "cpu", "memory"].map(cell).join(" | ")} |`);
}
process.exit(0);
