import assert from "node:assert/strict";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { after, before, test } from "node:test";
import { Lease, LeaseManager, share } from "leasekit";
import { dynamodb } from "leasekit/dynamodb";
import { startDynoxide } from "../../support/dynoxide.js";
import { scratch } from "../../support/paths.js";
import { run } from "../../support/processes.js";
import { java, RELEASES } from "./java.js";

const STREAM = "123456789012:orders:1700000000";
const SEQUENCE = "49590338271490256608559692538361571095921575989136588898";
const hashRange = ["0", String(2n ** 128n - 1n)];
const progress = { checkpoint: `${SEQUENCE}:7`, pendingCheckpoint: `${SEQUENCE}:9`, ownerSwitches: "0" };
const create = (set = {}) => ({ do: "create", set });
const take = (owner, more) => ({ do: "take", owner, ...more });
const update = (set, more) => ({ do: "update", set, ...more });
const [renew, evict, copy] = [{ do: "renew" }, { do: "evict" }, { do: "copy" }];
const stale = true;

// KCL's create cannot store pending state, so only updates set it.
const STORIES = {
  bare: [create()],
  twice: [create(), create({ owner: "late" })],
  full: [create({ ...progress, owner: "wörker 1", counter: "41", parents: ["p", "q"], children: ["c"], hashRange })],
  sentinels: [create({ checkpoint: "AT_TIMESTAMP" }), update({ checkpoint: "LATEST" })],
  "large counter": [create({ counter: String(2n ** 63n - 3n) }), take("a"), renew],
  switches: [create(), take("a"), take("a"), take("b"), renew, take("c")],
  evicted: [create(), take("a"), evict, evict],
  prepared: [create(), take("a"), update({ ...progress, pendingState: "AP8Q" })],
  committed: [
    create(),
    update({ ...progress, pendingState: "AP8Q" }),
    update({ pendingCheckpoint: null, pendingState: null }),
  ],
  ended: [
    create({ parents: ["p"] }),
    update({ checkpoint: "SHARD_END", children: ["c", "d"], hashRange, parents: ["x"] }),
  ],
  outrun: [
    create(),
    take("a"),
    copy,
    take("b"),
    { ...renew, stale },
    take("c", { stale }),
    update(progress, { stale }),
    { ...evict, stale },
  ],
  deleted: [create(), take("a"), { do: "delete" }, renew, take("b"), update(progress), evict, { do: "delete" }],
};
const handoff = { owner: "b", checkpointOwner: "a" };
const STORIES_OF_3 = {
  throughput: [create({ throughputKbps: 1.5 }), take("a"), { ...renew, set: { throughputKbps: 1024.123456 } }],
  "handoff learnt": [create(handoff), { ...renew, set: { owner: "a", checkpointOwner: null } }, renew],
  "handoff of another": [create(handoff), { ...renew, set: { owner: "c", checkpointOwner: null } }],
  "handoff evicted": [create(handoff), evict],
  "handoff taken": [create(handoff), take("c")],
  "handoff taken back": [create(handoff), take("a")],
  "evicted though renewed": [create(), take("a"), copy, renew, renew, { ...evict, stale }],
};

const PARSERS = {
  counter: BigInt,
  ownerSwitches: BigInt,
  pendingState: (text) => Buffer.from(text, "base64"),
  hashRange: ([start, end]) => ({ start: BigInt(start), end: BigInt(end) }),
};

/** The same as Rows.java, on leasekit. */
async function play(manager, stream, { key, steps }) {
  const lease = stream ? Lease.multiStream(stream, key) : new Lease(key);
  const told = [];
  let copied;
  for (const step of steps) {
    const subject = step.stale ? copied : lease;
    for (const [name, value] of Object.entries(step.set ?? {})) {
      subject[name] = value === null ? undefined : (PARSERS[name]?.(value) ?? value);
    }
    if (step.do === "copy") copied = lease.copy();
    const method = step.do === "create" ? "createLeaseIfNotExists" : `${step.do}Lease`;
    const ok = step.do === "copy" || ((await manager[method](subject, step.owner)) ?? true);
    told.push(`${ok} ${subject.counter} ${subject.owner ?? null} ${subject.ownerSwitches}`);
  }
  return told;
}

async function describe(manager, release) {
  const fields = (lease) => ({
    counter: String(lease.counter),
    owner: lease.owner ?? null,
    ownerSwitches: String(lease.ownerSwitches),
    checkpoint: lease.checkpoint,
    pendingCheckpoint: lease.pendingCheckpoint ?? null,
    pendingState: lease.pendingState ? Buffer.from(lease.pendingState).toString("base64") : null,
    stream: lease.stream ?? null,
    shardId: lease.shardId ?? null,
    parents: lease.parents.toSorted(),
    children: lease.children.toSorted(),
    hashRange: lease.hashRange ? [String(lease.hashRange.start), String(lease.hashRange.end)] : null,
    ...(release > "3" && {
      checkpointOwner: lease.checkpointOwner ?? null,
      throughputKbps: lease.throughputKbps ?? null,
    }),
  });
  return Object.fromEntries((await manager.listLeases()).map((lease) => [lease.key, fields(lease)]));
}

let dynamo;
before(async () => {
  dynamo = await startDynoxide();
});
after(() => dynamo.stop());

const storeOn = (table) => dynamodb({ client: dynamo.client(), table });
const managerOn = (table) => new LeaseManager(storeOn(table), { consistentReads: true, logger: { warn: assert.fail } });

/** Without the two attributes that only one side writes, and that both read as the same lease. */
async function storedRows(table) {
  const sorted = ([name, value]) => [name, value.SS ? { SS: value.SS.toSorted() } : value];
  const plain = ({ entityType, leasekitWriteId, ...item }) => Object.fromEntries(Object.entries(item).map(sorted));
  return Object.fromEntries((await dynamo.items(table)).map((item) => [item.leaseKey.S, plain(item)]));
}

/** Rows as a worker leaves them: finished, with a cursor, prepared with state, and a shard in mid-stream. */
async function tableOfWorker() {
  const table = await dynamo.loadTable();
  await managerOn(table).createLeaseIfNotExists(new Lease("shardId-000000000000"));
  const keys = ["done", { key: "child", parents: ["done"] }, "shardId-000000000000"];
  const stop = new AbortController();
  const prepared = new Set();
  await share(storeOn(table), { keys, leaseDurationMs: 2_000, signal: stop.signal }, async (hold) => {
    if (hold.key === "done") return hold.finish();
    // A key can run again, and a checkpoint just before the stop would drop what was prepared.
    if (!hold.prepared) {
      await hold.checkpoint(hold.key === "child" ? "page 2" : `${SEQUENCE}:3`);
      await hold.prepare(hold.key === "child" ? "page 3" : `${SEQUENCE}:4`, Uint8Array.of(0, 255));
    }
    if (prepared.add(hold.key).size === 2) stop.abort();
  });
  return table;
}

for (const release of RELEASES) {
  test(`KCL ${release} and leasekit leave the same rows, and read each other's`, async () => {
    const stories = Object.entries({ ...STORIES, ...(release > "3" && STORIES_OF_3) }).map(([key, steps]) => ({
      key,
      steps,
    }));
    const pairs = [];
    for (const stream of [undefined, STREAM]) {
      const pair = { stream, theirs: await dynamo.loadTable(), ours: await dynamo.loadTable(), told: [] };
      for (const story of stories) pair.told.push(await play(managerOn(pair.ours), stream, story));
      pairs.push(pair);
    }
    const worked = await tableOfWorker();
    const jobs = pairs.flatMap(({ stream, theirs, ours }) => [
      { stream, table: theirs, stories },
      { stream, table: ours, stories: [] },
    ]);
    const [input, output] = ["in", "out"].map((name) => join(scratch(), name));
    writeFileSync(input, JSON.stringify([...jobs, { table: worked, stories: [] }]));
    await run(...java(release, "Rows", dynamo.endpoint, input, output));
    const results = JSON.parse(readFileSync(output, "utf8"));

    for (const { theirs, ours, told } of pairs) {
      const [onTheirs, onOurs] = results.splice(0, 2);
      assert.deepEqual(told, onTheirs.told);
      assert.deepEqual(await storedRows(ours), await storedRows(theirs));
      assert.equal(Object.keys(onOurs.leases).length, stories.length - 1);
      assert.deepEqual(onOurs.leases, await describe(managerOn(ours), release));
      assert.deepEqual(await describe(managerOn(theirs), release), onTheirs.leases);
    }
    assert.deepEqual(results[0].leases, await describe(managerOn(worked), release));
    assert.equal(results[0].leases["shardId-000000000000"].pendingCheckpoint, `${SEQUENCE}:4`);
    assert.equal(results[0].leases.done.checkpoint, "SHARD_END");
  });
}
