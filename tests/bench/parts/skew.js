// The skewed load of `leader`, five times over, for leasekit with weights alone.
import { join } from "node:path";
import { startDynoxide } from "../../support/dynoxide.js";
import { root } from "../../support/paths.js";
import { sleep } from "../../support/wait.js";
import { startKinesis } from "../../system/streams/streams.js";
import { Fleet } from "../leader/fleet.js";
import { printTable } from "../report.js";

const [dynamo, kinesis] = await Promise.all([startDynoxide(), startKinesis()]);
const line = (...args) => [process.execPath, [join(root, "tests/bench/leader/worker.js"), ...args, "weighted"]];

async function story(number) {
  await sleep(5000 * number);
  const fleet = await Fleet.create(dynamo, kinesis, line);
  for (let count = 0; count < 4; count++) fleet.start();
  await fleet.secondsUntil(fleet.isBalanced);
  await sleep(60_000 + 20_000 * Math.random());

  const since = Date.now();
  for (const shard of fleet.shardsOf(fleet.live()[0]).slice(0, 4)) fleet.weights.set(shard, 3);
  const seconds = await fleet.secondsUntil(fleet.isBalanced);
  await sleep(60_000);
  const moves = fleet.gaps(since).length;
  await fleet.stop();
  return [number, seconds, moves];
}

const rows = await Promise.all([1, 2, 3, 4, 5].map(story));
printTable(
  "From the tripling of four shards on one worker",
  ["Run", "Seconds to balance", "Moves, until a minute later"],
  rows,
);
process.exit(0);
