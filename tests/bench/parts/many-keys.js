// Ten workers with heartbeats, five of each host, hold 100,000 keys for ten minutes.
import { fakeAws } from "../../support/processes.js";
import { startProxy } from "../../support/proxy.js";
import { sleep, until } from "../../support/wait.js";
import { newFleet } from "../holders.js";
import { usage } from "../programs.js";
import { figure, median, printTable } from "../report.js";

const [KEYS, WORKERS, MINUTES] = [100_000, 10, 10];
const KINDS = ["Rust", "Node"];

const fleet = await newFleet("Rust", KEYS);
// Without a limit, dynoxide reads the whole rest of the table for each page, and answers nobody meanwhile.
const closers = [];
const proxy = await startProxy({ after: (close) => closers.push(close) }, fleet.endpoint);
proxy.intercept = ({ operation, body, forwardAs }) =>
  forwardAs(operation === "Scan" ? JSON.stringify({ ...JSON.parse(body), Limit: 1000 }) : body);

const began = performance.now();
const workers = Array.from({ length: WORKERS }, (_, n) =>
  fleet.start("heartbeats", KINDS[n % 2], fakeAws(proxy.endpoint)),
);
const total = (event) => workers.reduce((sum, worker) => sum + worker.told(event).length, 0);
const counts = () => workers.map((worker) => worker.told("start").length - worker.told("end").length);
await until(
  () => `balance, but they hold ${counts()}`,
  () => counts().every((count) => count === KEYS / WORKERS),
  { timeoutMs: 1_800_000, everyMs: 5000 },
);
const balanced = { seconds: (performance.now() - began) / 1000, starts: total("start"), lost: total("lost") };

const before = workers.map(({ pid }) => usage(pid));
await sleep(MINUTES * 60_000);
const readings = workers.map(({ pid }, n) => ({ ...usage(pid), cpuMs: usage(pid).cpuMs - before[n].cpuMs }));
const [ended, lost] = [total("end") - (balanced.starts - KEYS), total("lost") - balanced.lost];
await fleet.stop();
for (const close of closers) close();

printTable(
  `Balanced after ${figure(balanced.seconds)} s and ${balanced.starts} holds, of which ${balanced.lost} were lost. ` +
    `In the next ${MINUTES} minutes ${ended} holds ended and ${lost} were lost.`,
  ["Median worker", "CPU, % of a core", "Resident memory at the end, MiB", "At its peak"],
  KINDS.map((kind, at) => {
    const typical = (name) => median(readings.filter((_, n) => n % 2 === at).map((reading) => reading[name]));
    return [kind, typical("cpuMs") / (MINUTES * 600), typical("mib"), typical("peakMib")];
  }),
);
