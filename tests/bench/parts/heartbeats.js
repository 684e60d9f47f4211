// The simulator's cases with heartbeats and without, in virtual time.
import { ask, rust } from "../programs.js";
import { figure, median, printTable } from "../report.js";

const BILLS = {
  hundred: "100, 10",
  thousand: "1,000, 10",
  cost: "1,000, 20",
  crowd: "2,000, 200",
  huge: "100,000, 100",
  checkpointing: "1,000, 20, each checkpointing every 3 s",
};
const TIMES = {
  one: "10 to 11 workers, 1,000 leases",
  double: "10 to 20 workers over 20 s",
  together: "The same, joining together",
  cold: "Cold start of 10 workers over 20 s",
  pair: "1 to 2 workers, 100 leases",
  dozen: "8 to 12 workers, 64 leases",
  crash: "1 of 10 crashes, 1,000 leases",
};
const CHURN = { trickle: "1", churn: "100" };

const [on, off] = await Promise.all(["heartbeats", "bench"].map((word) => ask(rust("leasekit-sim", [word]))));
const values = (runs, name) => runs.map((run) => run[name]);
const spread = (all) => `${figure(median(all))} (${figure(Math.max(...all))})`;
const rows = (cases, cells) => Object.entries(cases).map(([name, title]) => [title, ...cells(name)]);

printTable(
  "The bill with heartbeats, at the median",
  ["Keys, workers", "Read units a second", "Of KCL's"],
  rows(BILLS, (name) => [median(values(on[name], "units")), `1/${figure(1 / median(values(on[name], "cost")))}`]),
);
printTable(
  "Seconds to balance, median (worst) of 11 seeds",
  ["Case", "With heartbeats", "Without"],
  rows(TIMES, (name) => [on, off].map((side) => spread(values(side[name], "seconds")))),
);
printTable(
  "Churn on 1,000 leases and 10 workers",
  ["Handlers that return each second", "Reads with heartbeats / without"],
  rows(CHURN, (name) => [spread(values(on[name], "reads"))]),
);
