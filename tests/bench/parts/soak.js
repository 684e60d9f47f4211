// One worker holds thousands of leases for ten minutes.
import { sleep } from "../../support/wait.js";
import { newFleet } from "../holders.js";
import { usage } from "../programs.js";
import { figure, printTable } from "../report.js";

const MINUTES = 10;

async function soak(kind, leases) {
  const fleet = await newFleet(kind, leases);
  const worker = fleet.start();
  await worker.reach("hold every lease", () => worker.told("start").length >= leases);
  const readings = [usage(worker.pid)];
  while (readings.length <= MINUTES) readings.push(await sleep(60_000).then(() => usage(worker.pid)));
  await fleet.stop();
  const corePercent = (readings[MINUTES].cpuMs - readings[0].cpuMs) / (MINUTES * 600);
  const memory = readings.slice(1).map(({ mib }) => figure(mib));
  return [kind, leases, worker.told("lost").length, corePercent, memory.join(", ")];
}

const head = ["", "Leases", "Lost", "CPU, % of a core", "Resident memory after each minute, MiB"];
printTable("Ten minutes", head, await Promise.all([soak("Rust", 2_000), soak("Node", 1_000)]));
