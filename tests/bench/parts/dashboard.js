// Measures the dashboard on PostgreSQL, with 100,000 held keys and a million that sleep.
import { postgres } from "leasekit/postgres";
import { scheduler } from "leasekit/scheduler";
import { start } from "../../support/processes.js";
import { sleep, until } from "../../support/wait.js";
import { newSchema, startPostgres, urlAt } from "../../system/postgres/server.js";
import { rust, usage } from "../programs.js";
import { median, printTable } from "../report.js";

const [HELD, ASLEEP, BATCH, REST_S] = [100_000, 1_000_000, 10_000, 30];
const [server, schema] = [await startPostgres(), newSchema()];
const url = `${urlAt(server.port)}?scope=bench&leasekit_schema=${schema}`;
for (let first = 0; first < ASLEEP; first += BATCH) {
  const keys = Array.from({ length: BATCH }, (_, index) => `asleep-${first + index}`);
  await scheduler(postgres({ url }), "mail").schedule(keys, { at: new Date("2999-01-01") });
}
const holding = `
  const { share } = require("leasekit"), { postgres } = require("leasekit/postgres");
  const keys = Array.from({ length: ${HELD} }, (_, index) => "key-" + index);
  let held = 0;
  share(postgres({ url: process.argv[1] }), { keys }, () => new Promise(() => ++held === ${HELD} && console.log("all held")));`;
const holder = start(process.execPath, ["-e", holding, url], { cwd: new URL(".", import.meta.url) });
await until("the holds", () => holder.output.includes("all held"), { timeoutMs: 600_000 });
await server.query("VACUUM ANALYZE");

const began = performance.now();
const dashboard = start(...rust("leasekit", ["dashboard", "--store", url, "--listen", "127.0.0.1:0"]));
const [address] = await until("its address", () => dashboard.output.match(/http:\S+/));
const read = (path) => fetch(address + path).then((response) => response.text());
await until("the keys", async () => JSON.parse(await read("board")).board.fleet?.keys === HELD);
const firstS = (performance.now() - began) / 1000;

async function timed(path) {
  const times = [];
  for (let round = 0; round < 5; round++) {
    const asked = performance.now();
    await read(path);
    times.push(performance.now() - asked);
    await sleep(700);
  }
  return median(times);
}

const before = usage(dashboard.pid);
await sleep(REST_S * 1000);
const { cpuMs, peakMib } = usage(dashboard.pid);
printTable(
  "The dashboard",
  ["Figure", "Value"],
  [
    ["From its start until it shows every key, s", firstS],
    ["An update of the page, median ms", await timed("board")],
    ["Its size, KB", (await read("board")).length / 1000],
    ["Why, of a held key, median ms", await timed("why?key=key-7")],
    ["Why, of a key that sleeps, median ms", await timed("why?key=asleep-7&scheduler=mail")],
    ["CPU, % of a core", (cpuMs - before.cpuMs) / (10 * REST_S)],
    ["Peak memory, MiB", peakMib],
  ],
);
await Promise.all([dashboard.kill(), holder.kill()]);
await server.stop();
