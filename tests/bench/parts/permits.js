// Measures a semaphore, a refresh of the keys and a removal, on a loopback PostgreSQL with its default settings.
import { Monitor, share } from "leasekit";
import { remove } from "leasekit/operate";
import { postgres } from "leasekit/postgres";
import { aborted, sleep } from "../../support/wait.js";
import { newSchema, startPostgres, urlAt } from "../../system/postgres/server.js";
import { ask, node } from "../programs.js";
import { median, printTable, sum } from "../report.js";

const [PERMITS, WORK_MS, WARM_UP_S, MEASURED_S] = [3, 100, 3, 20];
const server = await startPostgres({ settings: { shared_preload_libraries: "pg_stat_statements" } });
await server.query("CREATE EXTENSION pg_stat_statements");
const urlOf = (port) => `${urlAt(port)}?scope=job&leasekit_schema=${newSchema()}`;

async function timed(work) {
  const began = performance.now();
  await work();
  return performance.now() - began;
}

/** Three processes with four callers each: the percent of the capacity that they use, and their statements a second. */
async function semaphore(port) {
  const [url, from] = [urlOf(port), Date.now() + 1000 * WARM_UP_S];
  const program = node("permits", [url, PERMITS, WORK_MS, from, from + 1000 * MEASURED_S]);
  const worked = Promise.all([1, 2, 3].map(() => ask(program, { stdio: ["ignore", "pipe", "ignore"] })));
  await sleep(1000 * WARM_UP_S);
  await server.query("SELECT pg_stat_statements_reset()");
  await sleep(1000 * MEASURED_S);
  const [{ calls }] = await server.query("SELECT sum(calls) AS calls FROM pg_stat_statements");
  return [sum(await worked) / (10 * MEASURED_S * PERMITS), calls / MEASURED_S];
}

/** Milliseconds from `refreshKeys` until a new key runs, on one of three workers with 1,000 keys. */
async function refresh() {
  const [url, stop, monitor, times] = [urlOf(server.port), new AbortController(), new Monitor(), []];
  const keys = Array.from({ length: 1000 }, (_, index) => `key-${index}`);
  const awaited = new Map();
  const workers = [monitor, undefined, undefined].map((it) =>
    share(postgres({ url }), { keys: () => keys, monitor: it, hurrySignal: stop.signal }, (lease) => {
      awaited.get(lease.key)?.();
      return aborted(lease.signal);
    }),
  );
  await sleep(15_000);
  for (let round = 0; round < 21; round++) {
    const started = new Promise((resolve) => awaited.set(`new-${round}`, resolve));
    keys.push(`new-${round}`);
    times.push(await timed(() => Promise.all([monitor.refreshKeys(), started])));
    await sleep(300);
  }
  stop.abort();
  await Promise.all(workers);
  return [median(times), Math.max(...times)];
}

/** Milliseconds to remove one unheld key of 1,001, and then the others. */
async function removal() {
  const [store, keys] = [postgres({ url: urlOf(server.port) }), Array.from({ length: 1001 }, (_, n) => `key-${n}`)];
  await share(store, { keys }, (lease) => lease.finish());
  const one = await timed(() => remove(store, { key: keys.pop(), execute: true }));
  return [one, await timed(() => remove(store, { keys, execute: true }))];
}

const rows = [];
for (const [route, port] of Object.entries(server.routes)) rows.push([route, ...(await semaphore(port))]);
printTable("12 callers on 3 permits", ["Connected", "Capacity used, %", "Statements a second"], rows);
const removals = [];
for (let round = 0; round < 5; round++) removals.push(await removal());
printTable(
  "Milliseconds",
  ["Figure", "Values", ""],
  [
    ["From refreshKeys until the key runs: median, worst", ...(await refresh())],
    ["Removing one key, and 1,000", ...[0, 1].map((index) => median(removals.map((pair) => pair[index])))],
  ],
);
await server.stop();
