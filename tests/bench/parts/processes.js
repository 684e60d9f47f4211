// Whole processes against a DynamoDB server on loopback, with a 10 s lease.
import { sleep } from "../../support/wait.js";
import { KINDS, newFleet } from "../holders.js";
import { usage } from "../programs.js";
import { beside, median, printTable } from "../report.js";

const RUNS = 3;
const kinds = Object.keys(KINDS);
const samples = new Map();

function record(measure, kind, value) {
  if (!samples.has(measure)) samples.set(measure, Object.fromEntries(kinds.map((name) => [name, []])));
  samples.get(measure)[kind].push(value);
}

/** A JVM's start takes both cores, so workers start in turn. The long waits after that overlap. */
let lastStart = Promise.resolve();
function inTurn(work) {
  lastStart = lastStart.then(work);
  return lastStart;
}

/** Resolves once the worker holds a lease, with how long that took. */
async function start(kind, leases) {
  const { first, ...started } = await inTurn(async () => {
    const fleet = await newFleet(kind, leases);
    const [startedAt, worker] = [performance.now(), fleet.start()];
    const holds = worker.reach("start", () => worker.output.includes("@ start"), 2);
    const first = holds.then(() => (performance.now() - startedAt) / 1000);
    await Promise.race([first, sleep(8_000)]);
    return { fleet, worker, first };
  });
  return { ...started, seconds: await first };
}

async function timeStart(kind) {
  const { fleet, seconds } = await start(kind, 8);
  record("Process start to the first lease, s", kind, seconds);
  await fleet.stop();
}

async function weigh(kind, leases) {
  const { fleet, worker } = await start(kind, leases);
  await worker.reach("hold every lease", () => worker.told("start").length >= leases);
  await sleep(60_000);
  record(`Resident memory with ${leases} leases, MiB`, kind, usage(worker.pid).mib);
  return { fleet, worker };
}

/** The second worker is the one killed, which spares KCL the election of a new leader. */
async function crash(kind) {
  const { fleet, worker } = await weigh(kind, 8);
  const victim = await inTurn(() => Promise.all([fleet.start(), sleep(5_000)]).then(([it]) => it));
  await victim.reach("get a lease", () => victim.told("start").length);
  await sleep(20_000 + 20_000 * Math.random());
  const [orphans, before, killedAt] = [victim.told("start"), worker.told("start").length, performance.now()];
  await victim.kill();
  await worker.reach("resume all", () => orphans.every((key) => worker.told("start").includes(key, before)));
  record("`kill -9` until all is resumed, s", kind, (performance.now() - killedAt) / 1000);
  await fleet.stop();
}

const everyRun = (kind, measure) => Promise.all(Array.from({ length: RUNS }, () => measure(kind)));
for (const kind of kinds) await everyRun(kind, timeStart);
const weighLarger = (kind) => weigh(kind, 80).then(({ fleet }) => fleet.stop());
await Promise.all(kinds.flatMap((kind) => [everyRun(kind, crash), weighLarger(kind)]));

const rows = [...samples].map(([measure, byKind]) => {
  const [kcl, tuned, ...ours] = kinds.map((kind) => median(byKind[kind]));
  return [measure, kcl, tuned, ...ours.map((value) => beside(value, kcl))];
});
printTable(`Whole processes. With 8 leases, medians of ${RUNS} runs`, ["", ...kinds], rows);
