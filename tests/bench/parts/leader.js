// KCL 3's leader beside leasekit, as real processes. The fleets go through the same story, side by side.
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { startDynoxide } from "../../support/dynoxide.js";
import { root } from "../../support/paths.js";
import { sleep } from "../../support/wait.js";
import { startKinesis } from "../../system/streams/streams.js";
import { Fleet, PATIENCE_S, SHARDS } from "../leader/fleet.js";
import { draw, EVENTS } from "../leader/picture.js";
import { java, SMALL_JVM } from "../programs.js";
import { printTable, sum } from "../report.js";

const BILL_S = 60;
const kcl =
  (mode, flags) =>
  (...args) =>
    java("LeaderWorker", [...args, mode], flags, "leader-options");
const ours =
  (mode) =>
  (...args) => [process.execPath, [join(root, "tests/bench/leader/worker.js"), ...args, mode]];
const KINDS = {
  "KCL 3.5.1, native": kcl("shipped", []),
  "KCL 3.5.1, native, tuned": kcl("tuned", SMALL_JVM),
  "leasekit in Node": ours("shipped"),
  "leasekit in Node, heartbeats and weights": ours("weighted"),
};

const [dynamo, kinesis] = await Promise.all([startDynoxide(), startKinesis()]);
/** Long enough for loads to be reported, and of any length, so that no event falls in step with a timer. */
const rest = () => sleep(20_000 + 20_000 * Math.random());

async function story(kind, line) {
  const fleet = await Fleet.create(dynamo, kinesis, line);
  const [figures, times] = [{}, {}];
  const note = (name, value) => {
    figures[name] = value === Infinity ? `over ${PATIENCE_S}` : value;
    console.error(`${kind}: ${name}: ${value}`);
  };

  async function bill(name) {
    await sleep(10_000);
    const before = fleet.units();
    await sleep(BILL_S * 1000);
    note(`The store's bill ${name}, read units a second`, (fleet.units() - before) / BILL_S);
  }

  async function rebalance(name, change) {
    await rest();
    const since = Date.now();
    change();
    note(`${name} until balanced, s`, await fleet.secondsUntil(fleet.isBalanced));
    note(`Shards moved after ${name.toLowerCase().replace("from ", "")}`, fleet.gaps(since).length);
    return since;
  }

  async function crash(name, isVictim) {
    await rest();
    const leader = await fleet.leader();
    const victim = fleet.live().find((it) => fleet.shardsOf(it).length > 0 && (!leader || isVictim(it.name, leader)));
    const since = Date.now();
    await victim.kill().then(() => victim.closed);
    note(`From \`kill -9\` of ${name} until every shard runs, s`, await fleet.secondsUntil(fleet.allRun, since));
    return since;
  }

  /** No other event may fall into the picture of one. */
  const outlast = (event) => sleep(times[event] + EVENTS[event][1] * 1000 - Date.now());

  for (let count = 0; count < 3; count++) fleet.start();
  note("From the start of three processes until every shard runs, s", await fleet.secondsUntil(fleet.allRun));
  await fleet.secondsUntil(fleet.isBalanced);
  await bill("while consuming");
  fleet.isProducing = false;
  await bill("at rest");
  fleet.isProducing = true;
  times.join = await rebalance("From the start of a fourth process", () => fleet.start());
  await outlast("join");

  const heavy = fleet.shardsOf(fleet.live()[0]).slice(0, 4);
  await rebalance("From the tripling of four shards on one worker", () => heavy.map((it) => fleet.weights.set(it, 3)));
  for (const shard of heavy) fleet.weights.set(shard, 1);

  const restartedAt = Date.now();
  for (const worker of fleet.live()) {
    await worker.stop();
    fleet.start();
    await sleep(10_000);
    await fleet.secondsUntil(fleet.allRun);
  }
  const gaps = fleet.gaps(restartedAt).filter((gap) => gap > 0);
  note("Rolling restart: shard-seconds without a handler", sum(gaps));
  note("Rolling restart: the longest of those gaps, s", Math.max(...gaps));
  await fleet.secondsUntil(fleet.isBalanced);
  const { repeats } = fleet;
  note("Records repeated up to here", repeats);

  times.crash = await crash("a worker", (name, leader) => name !== leader);
  await outlast("crash");
  await crash("KCL's leader, or another worker of ours,", (name, leader) => name === leader);
  await sleep(10_000);
  note("Shard-seconds held twice, in all", Math.abs(sum(fleet.gaps(0).filter((gap) => gap < 0))));
  note("Records repeated after the two kills", fleet.repeats - repeats);
  await fleet.stop();
  return { kind, figures, times, holds: fleet.holds };
}

// A JVM's start takes both cores.
const results = await Promise.all(
  Object.entries(KINDS).map((kind, at) => sleep(20_000 * at).then(() => story(...kind))),
);
const rows = Object.keys(results[0].figures).map((name) => [name, ...results.map(({ figures }) => figures[name])]);
printTable(`Fleets on ${SHARDS} shards`, ["", ...Object.keys(KINDS)], rows);
writeFileSync(join(root, "target/bench/leader.json"), JSON.stringify(results));
writeFileSync(join(root, "docs/balancing.svg"), draw([results[0], results[2]]));
process.exit(0);
