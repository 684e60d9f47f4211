// The budgets of size, start-up and planning, on the installed tarball.
import { newProject } from "../../support/tarball.js";
import { ask, node } from "../programs.js";
import { median, printTable } from "../report.js";
import { BUDGETS, sizes } from "../sizes.js";

const cwd = await newProject({ drivers: [] });
const measure = (...args) => ask(node("plan", args), { cwd });

const kb = ([name, bytes]) => [name, bytes / 1000, BUDGETS[name] / 1000 || ""];
printTable("Gzipped size", ["", "KB", "Budget"], Object.entries(await sizes(cwd)).map(kb));

const ready = [];
for (const entry of ["leasekit/plan", "leasekit/store"]) {
  const runs = [];
  while (runs.length < 21) runs.push(await measure("ready", entry));
  ready.push([entry, ...["loading", "first"].map((stage) => median(runs.map((it) => it[stage].wallMs)))]);
}
printTable("Start-up, medians of 21 new processes", ["Entry", "Import, ms", "First call, ms"], ready);

const plans = [];
for (const rows of [1_000, 10_000, 100_000]) {
  const { first, cpuMs, bytes, memo, memory } = await measure("plan", rows);
  plans.push([rows, bytes / 1e6, cpuMs, first.cpuMs, memory / 1e6, memo / 1000]);
}
const head = ["Rows", "Scan, MB", "Median CPU ms", "First call, CPU ms", "WASM memory, MB", "Memo, KB"];
printTable("A newcomer's plan from response bytes and a memo", head, plans);
