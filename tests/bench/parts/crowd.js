// Two Node workers share 100,000 keys on PostgreSQL. One is killed, and then the other is stopped.
import { start } from "../../support/processes.js";
import { sleep, until } from "../../support/wait.js";
import { newSchema, startPostgres, urlAt } from "../../system/postgres/server.js";
import { node, usage } from "../programs.js";
import { median, printTable } from "../report.js";

const [KEYS, ROUNDS, REST_S] = [100_000, 3, 600];
const server = await startPostgres();

const running = (worker) => Number(worker.output.match(/running (\d+)\n$/)?.[1] ?? 0);
const reach = (count, ...workers) =>
  until(
    () => `${count} keys each:\n${workers.map((worker) => worker.output.slice(-500))}`,
    () => workers.every((worker) => running(worker) === count),
    { timeoutMs: 300_000, everyMs: 100 },
  );

async function seconds(work) {
  const began = performance.now();
  await work();
  return (performance.now() - began) / 1000;
}

const launch = (keys, schema) => start(...node("crowd", [urlAt(server.port), schema, keys]));

async function round() {
  const schema = newSchema();
  const [survivor, doomed] = [launch(KEYS, schema), launch(KEYS, schema)];
  const figures = { "From the start until each runs half, s": await seconds(() => reach(KEYS / 2, survivor, doomed)) };
  await sleep(15_000);
  await doomed.kill();
  figures["From kill -9 until all run, s"] = await seconds(() => reach(KEYS, survivor));
  await sleep(5000);
  figures["A clean stop with all the keys, s"] = await seconds(() => survivor.signal("SIGTERM") && survivor.exited);
  if (/ lost /.test(survivor.output)) throw new Error(`a hold was lost:\n${survivor.output.slice(-2000)}`);

  // The least that the server must do to claim or release a row.
  const bare = `UPDATE ${schema}.leases SET item = item || '{"leaseOwner": {"S": "bare"}}'`;
  await server.query(`VACUUM ${schema}.leases`);
  figures["One bare UPDATE of all the rows, s"] = await seconds(() => server.query(bare));
  return figures;
}

const rounds = [];
while (rounds.length < ROUNDS) rounds.push(await round());
printTable(
  `${KEYS} keys on two Node workers; medians of ${ROUNDS} runs`,
  ["Figure", "Value"],
  Object.keys(rounds[0]).map((name) => [name, median(rounds.map((figures) => figures[name]))]),
);

const schema = newSchema();
const workers = [launch(KEYS, schema), launch(KEYS, schema), launch(1, newSchema())];
await reach(KEYS / 2, ...workers.slice(0, 2));
// A worker idles once its plans have found nothing to do for a while. The rest is long enough for one audit of its own.
await sleep(100_000);
const before = usage(workers[0].pid);
await sleep(REST_S * 1000);
const [after, , empty] = workers.map((worker) => usage(worker.pid));
printTable(
  `One of them at rest for ${REST_S} s`,
  ["Figure", "Value"],
  [
    ["CPU, % of a core", (after.cpuMs - before.cpuMs) / (REST_S * 10)],
    ["Resident KB for each held key", ((after.mib - empty.mib) * 2 ** 20) / 1000 / (KEYS / 2)],
  ],
);
await Promise.all(workers.map((worker) => worker.kill()));
await server.stop();
