// The CPU time of a process that only holds leases, scans included, over the writes that the table counted.
import { sleep } from "../../support/wait.js";
import { KINDS, newFleet } from "../holders.js";
import { usage } from "../programs.js";
import { beside, printTable } from "../report.js";

const LEASES = 500;
/** Lets the JVM and V8 compile their code first. */
const WARM_UP_MS = 120_000;

async function measure(kind) {
  const fleet = await newFleet(kind, LEASES);
  const worker = fleet.start("coordinator");
  await sleep(WARM_UP_MS);
  const read = async () => [usage(worker.pid).cpuMs, await fleet.counters()];
  const [cpuBefore, countersBefore] = await read();
  await sleep(60_000);
  const [cpuMs, counters] = await read();
  await fleet.stop();
  const renewals = counters - countersBefore;
  if (renewals < 16 * LEASES) throw new Error(`${kind} made only ${renewals} renewals:\n${worker.output.slice(-2000)}`);
  return (1000 * (cpuMs - cpuBefore)) / renewals;
}

const [kcl, tuned, ...ours] = await Promise.all(Object.keys(KINDS).map(measure));
const row = ["CPU per renewal, µs", kcl, tuned, ...ours.map((value) => beside(value, kcl))];
printTable(`Holding ${LEASES} leases for a minute`, ["", ...Object.keys(KINDS)], [row]);
