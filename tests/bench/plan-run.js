// One measurement for tests/bench/plans.js, in a process of its own. It prints JSON.
import { createRequire } from "node:module";

const require = createRequire(`${process.cwd()}/`);
const [what, argument] = process.argv.slice(2);
const options = { table: "leases", worker: "me" };

/** A scan of shards as KCL 3 writes them, 50 to a worker, in pages of at most about a megabyte. */
function scan(count, counter) {
  const item = (n) => ({
    checkpoint: { S: `496814680461696496015372125053016854349835700${10261159938 + n}` },
    endingHashKey: { S: String(2n ** 127n + BigInt(n)) },
    leaseCounter: { N: String(counter + n) },
    ownerSwitchesSinceCheckpoint: { N: "0" },
    checkpointSubSequenceNumber: { N: "0" },
    leaseKey: { S: `shardId-${String(n).padStart(12, "0")}` },
    startingHashKey: { S: String(2n ** 126n + BigInt(n)) },
    leaseOwner: { S: `ip-10-0-0-1.ec2.internal:6f1c2a9e-3b7d-4e58-9c10-${1e11 + (n % (count / 50))}` },
    throughputKBps: { N: "0.236646" },
  });
  return Array.from({ length: Math.ceil(count / 2500) }, (_, page) => {
    const Items = Array.from({ length: Math.min(2500, count - page * 2500) }, (_, n) => item(page * 2500 + n));
    return new TextEncoder().encode(JSON.stringify({ Items }));
  });
}

function timed(work) {
  const [cpu, wall] = [process.cpuUsage(), performance.now()];
  work();
  const { user, system } = process.cpuUsage(cpu);
  return { wallMs: performance.now() - wall, cpuMs: (user + system) / 1000 };
}

if (what === "ready") {
  const firstCall = {
    "leasekit/plan": ({ plan }) => plan({ ...options, rows: [] }),
    "leasekit/store": ({ apply }) => apply(undefined, { key: "a", expect: [], patch: [], delete: false }),
  }[argument];
  let entry;
  const loading = timed(() => (entry = require(argument)));
  console.log(JSON.stringify({ import: loading, "first call": timed(() => firstCall(entry)) }));
} else {
  const memories = [];
  WebAssembly.Instance = class extends WebAssembly.Instance {
    constructor(...parts) {
      super(...parts);
      memories[0] = this.exports.memory;
    }
  };
  const { plan } = require("leasekit/plan");
  const count = Number(argument);
  const [before, rows] = [scan(count, 100), scan(count, 101)];
  let memo;
  const first = timed(() => ({ memo } = plan({ ...options, rows: before })));
  const runs = Array.from({ length: Math.max(9, 400_000 / count) }, () =>
    timed(() => plan({ ...options, rows, memo })),
  );
  const cpuMs = runs.map((run) => run.cpuMs).sort((a, b) => a - b)[runs.length >> 1];
  const bytes = rows.reduce((sum, page) => sum + page.length, 0);
  console.log(JSON.stringify({ first, cpuMs, bytes, memo: memo.length, memory: memories[0].buffer.byteLength }));
}
