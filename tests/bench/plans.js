// The budgets of size, start-up and planning, measured on the installed tarball. Run `node tests/bench/plans.js`.
import { cpus } from "node:os";
import { join } from "node:path";
import { root } from "../support/paths.js";
import { run } from "../support/processes.js";
import { newProject } from "../support/tarball.js";
import { BUDGETS, sizes } from "./sizes.js";

await run(join(root, "js/build"), ["--complete"]);
const cwd = await newProject({ drivers: [] });
const measure = async (...args) =>
  JSON.parse(await run(process.execPath, [join(root, "tests/bench/plan-run.js"), ...args], { cwd }));
const median = (values) => values.sort((a, b) => a - b)[values.length >> 1];
const round = (value) => Number(value.toPrecision(3));
console.log(`Node ${process.version}, ${cpus().length} × ${cpus()[0].model}`);

console.log("\nGzipped size");
const kb = ([name, bytes]) => [
  name,
  { KB: round(bytes / 1000), ...(BUDGETS[name] && { budget: BUDGETS[name] / 1000 }) },
];
console.table(Object.fromEntries(Object.entries(await sizes(cwd)).map(kb)));

console.log("\nStart-up, median of 21 new processes. The first call compiles the WASM, and its budget is 10 ms.");
const ready = {};
for (const entry of ["leasekit/plan", "leasekit/store"]) {
  const runs = [];
  while (runs.length < 21) runs.push(await measure("ready", entry));
  for (const stage of ["import", "first call"]) {
    const typical = (measure) => round(median(runs.map((it) => it[stage][measure])));
    ready[`${entry}, ${stage}`] = { "wall ms": typical("wallMs"), "CPU ms": typical("cpuMs") };
  }
}
console.table(ready);

console.log("\nA newcomer's plan from response bytes and a memo, median CPU. The budget for 1,000 rows is 3 ms.");
const plans = {};
for (const rows of [1_000, 10_000, 100_000]) {
  const { first, cpuMs, bytes, memo, memory } = await measure("plan", String(rows));
  plans[rows] = {
    "scan MB": round(bytes / 1e6),
    "CPU ms": round(cpuMs),
    "first call, CPU ms": round(first.cpuMs),
    "WASM memory MB": round(memory / 1e6),
    "memo KB": round(memo / 1000),
  };
}
console.table(plans);
