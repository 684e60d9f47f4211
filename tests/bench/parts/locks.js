// Measures lock handover beside Curator and etcdctl, in one run.
//
// A handover is the time from telling the holder to release until a waiter, already in line, says that it holds.
// The contenders take their rounds in turn, so that a change in the machine's load meets all of them alike.

import { createRequire } from "node:module";
import { join } from "node:path";
import { promisify } from "node:util";
import { root } from "../../support/paths.js";
import { sleep, until } from "../../support/wait.js";
import { ours, peer } from "../../system/locks/support/contenders.js";
import { startBackend } from "../../system/locks/support/servers.js";
import { release } from "../programs.js";
import { printTable } from "../report.js";

const ROUNDS = 100;
/** Lets the JVM and V8 compile their code first. */
const WARM_UP = { etcd: 20, zk: 300 };
/** From a waiter's arrival until it surely watches. etcd takes up to 100 ms to bring a watch in step. */
const SETTLE_MS = { etcd: 150, zk: 20 };

/** Asks the server how many contenders a lock has. */
function census({ kind, url, address }) {
  if (kind === "etcd") {
    const count = async (name) => {
      const body = JSON.stringify({ key: btoa(`${name}/`), range_end: btoa(`${name}0`), count_only: true });
      return Number((await (await fetch(`${url}/v3/kv/range`, { method: "POST", body })).json()).count);
    };
    return { count, close() {} };
  }
  const client = createRequire(join(root, "js/package.json"))("node-zookeeper-client").createClient(address);
  client.connect();
  const count = async (name) => (await promisify(client.getChildren).call(client, `${name}/leases`)).length;
  return { count, close: () => client.close() };
}

const rows = [];
for (const kind of ["etcd", "zk"]) {
  const backend = await startBackend(kind);
  const contenders = census(backend);
  const make = (language) =>
    language === "peer"
      ? peer("lock", backend, "/peer")
      : ours(language, "lock", backend.at(), `/${language}`, 30_000, release);
  const pairs = ["peer", "rust", "node"].map((language) => ({
    name: `/${language}`,
    holder: make(language),
    waiter: make(language),
    times: [],
  }));
  for (const { holder } of pairs) await holder.acquire();
  for (let round = -WARM_UP[kind]; round < ROUNDS; round++) {
    for (const pair of pairs) {
      const { holder, waiter } = pair;
      const acquired = waiter.acquire().then(() => performance.now());
      await until("the waiter", async () => (await contenders.count(pair.name)) === 2, { everyMs: 5 });
      await sleep(SETTLE_MS[kind]);
      const started = performance.now();
      const [ended] = await Promise.all([acquired, holder.release()]);
      if (round >= 0) pair.times.push(ended - started);
      Object.assign(pair, { holder: waiter, waiter: holder });
    }
  }
  for (const { holder, waiter, times } of pairs) {
    times.sort((a, b) => a - b);
    const at = (share) => times[Math.floor(times.length * share)];
    rows.push([kind, holder.label, at(0.5), at(0.9)]);
    await Promise.all([holder.stop(), waiter.stop()]);
  }
  contenders.close();
  await sleep(100);
  await backend.stop();
}
printTable(`Lock handover, ${ROUNDS} times each`, ["Server", "Client", "Median, ms", "90th percentile, ms"], rows);
