// The simulator's cases, beside KCL's real taker on a table with the same latencies. Both run in virtual time.
import { ask, java, rust } from "../programs.js";
import { figure, median, printTable } from "../report.js";

const CASES = {
  double: "10 to 20 workers over 20 s, 1,000 leases",
  together: "The same, joining together",
  cold: "Cold start of 10 workers over 20 s, 1,000 leases",
  pair: "1 to 2 workers, 100 leases",
  dozen: "8 to 12 workers, 64 leases",
  crash: "1 of 10 crashes, 1,000 leases",
  smallCrash: "1 of 4 crashes, 24 leases",
  restart: "Rolling restart of 10 workers, 1,000 leases",
  sickHandlers: "40 leases, and a second worker whose handlers all fail",
  sickWrites: "The same, but its writes get no reply",
  jobs: "1,000 jobs of 0.5 s, 8 at a time",
  rest: "An hour at rest, 100 leases on 7 workers",
  cost: "1,000 leases on 20 workers at rest",
  checkpointing: "The same, checkpointing every 3 s",
  smallCost: "24 leases on 4 workers at rest",
};
const FIGURES = {
  seconds: "Seconds to balance",
  moves: "Moves / fewest possible",
  twice: "Lease-seconds held twice",
  otherMoves: "Other leases moved",
  gap: "Seconds without a handler, 99th percentile",
  replayed: "Records replayed",
  idle: "Percent of the time without work",
  overIdeal: "Time / the least possible",
  idleMoves: "Moves",
  cost: "Store cost / KCL's",
};

const [ours, ...kcl] = await Promise.all([
  ask(rust("leasekit-sim", ["bench"])),
  ask(java("Balancing", [1])),
  ask(java("Balancing", [1000])),
]);
const rows = Object.entries(CASES).flatMap(([name, title]) => {
  const measured = Object.keys(FIGURES).filter((it) => it in ours[name][0]);
  return measured.map((it, at) => {
    const values = (side) => side[name]?.map((run) => run[it]).filter((value) => value !== undefined) ?? [];
    const [typical, theirs] = [median(values(ours)), kcl.map((side) => median(values(side)))];
    const cell = `${figure(typical)} (${figure(Math.max(...values(ours)))})`;
    return [at ? "" : title, FIGURES[it], ...theirs.map((value) => value ?? ""), cell];
  });
});
printTable(
  "Medians of 11 seeds",
  ["Case", "Figure", "KCL 3.1.3, 2.x mode", "The same, tuned", "leasekit (worst)"],
  rows,
);
