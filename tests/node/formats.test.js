// What the first release stored must mean the same for ever. The samples are in tests/fixtures/formats.
import assert from "node:assert/strict";
import { copyFileSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { after, before, describe, test } from "node:test";
import { DynamoDBStreamsClient } from "@aws-sdk/client-dynamodb-streams";
import { KinesisClient } from "@aws-sdk/client-kinesis";
import { election, lock, memory, once } from "leasekit";
import { dynamodb } from "leasekit/dynamodb";
import { consume as consumeChanges } from "leasekit/dynamodb-streams";
import { consume } from "leasekit/kinesis";
import { status, undo, watch } from "leasekit/operate";
import { plan } from "leasekit/plan";
import { sqlite } from "leasekit/sqlite";
import { startDynoxide } from "../support/dynoxide.js";
import { root, scratch } from "../support/paths.js";
import { startWorker, tamper } from "../support/share.js";
import { until } from "../support/wait.js";

const folder = join(root, "tests/fixtures/formats/v1");
const read = (file) => readFileSync(join(folder, file), "utf8");
const items = (scope) => JSON.parse(read(`${scope}.json`)).Items;
const [PARENT, LOW, HIGH] = [0, 1, 2].map((number) => `shardId-00000000000${number}`);
const SEQUENCE = "49681472918815573244882777058195226434725170873496502290";

let dynamo;
before(async () => {
  dynamo = await startDynoxide();
});
after(() => dynamo.stop());

const stores = {
  SQLite(scope) {
    const path = join(scratch(), "leasekit.db");
    copyFileSync(join(folder, "leasekit.db"), path);
    return sqlite({ path, scope });
  },
  DynamoDB: async (scope) => dynamodb({ client: dynamo.client(), table: await dynamo.loadTable(items(scope)) }),
};

function answeredBy(handle) {
  const credentials = { accessKeyId: "fake", secretAccessKey: "fake" };
  return { endpoint: dynamo.endpoint, region: "us-east-1", credentials, requestHandler: { handle } };
}

/** Consumes a stand-in for the samples' stream, and returns where the two children were asked to be read from. */
async function firstReads(store, stream, createdAt = 1798189938) {
  const shard = (ShardId, start, end, ParentShardId) => ({
    ShardId,
    ParentShardId,
    HashKeyRange: { StartingHashKey: String(start), EndingHashKey: String(end) },
    SequenceNumberRange: { StartingSequenceNumber: "1", EndingSequenceNumber: ParentShardId ? undefined : "2" },
  });
  const [middle, last] = [2n ** 127n - 1n, 2n ** 128n - 1n];
  const StreamARN = "arn:aws:kinesis:us-east-1:000000000000:stream/clicks";
  const answer = JSON.stringify({
    StreamDescriptionSummary: { StreamARN, StreamStatus: "ACTIVE", StreamCreationTimestamp: createdAt },
    Shards: [shard(PARENT, 0, last), shard(LOW, 0, middle - 1n, PARENT), shard(HIGH, middle, last, PARENT)],
    ShardIterator: "next",
    NextShardIterator: "next",
    Records: [],
    MillisBehindLatest: 0,
  });
  const [reads, stop] = [{}, new AbortController()];
  const handle = async ({ body }) => {
    const { ShardId, ShardIteratorType, StartingSequenceNumber, Timestamp } = await new Response(body).json();
    if (ShardId) reads[ShardId] ??= [ShardIteratorType, StartingSequenceNumber ?? Timestamp];
    if (reads[LOW] && reads[HIGH]) stop.abort();
    return { response: { statusCode: 200, headers: {}, body: Buffer.from(answer) } };
  };
  await consume(store, { client: new KinesisClient(answeredBy(handle)), stream, signal: stop.signal }, () => {});
  return reads;
}

describe("the formats of 0.1.0", { concurrency: true }, () => {
  test("a lease's row says who holds it and what it waits for", async () => {
    const { leases, problems } = await status(items("leases").map((item) => JSON.stringify(item)));
    const facts = leases.map((it) => [
      it.key,
      it.state,
      it.holder,
      it.successor,
      it.leaving,
      it.waitsFor,
      it.checkpoint,
    ]);
    assert.deepEqual(problems, []);
    assert.deepEqual(facts, [
      ["busy-1", "held", "web-2#a630d408bd81", null, false, [], "5"],
      ["busy-2", "handoff", "web-2#a630d408bd81", "web-3#5d4b056292b8", false, [], "5"],
      ["child", "blocked", null, null, false, ["cursor"], null],
      ["cursor", "unowned", null, null, false, [], 'page "17" é'],
      ["finished", "finished", null, null, false, [], "last"],
      ["leaving", "held", "web-4#5b83e1dfc8d4", null, true, [], "5"],
      ["prepared", "unowned", null, null, false, [], "1"],
      ["rewound", "unowned", null, null, false, [], "page-3"],
    ]);
    assert.deepEqual([leases[0].counter, leases[0].leaseDurationMs], ["1798189943657", 2000]);
  });

  test("a memo proves that rows have stood still", () => {
    const question = { table: "sample", worker: "me", rows: read("leases.json"), memo: read("memo.txt") };
    const expired = (now) => plan({ ...question, now }).takes.flatMap((it) => (it.reason === "expired" ? it.key : []));
    assert.deepEqual(expired(1_800_000_011_999), []);
    assert.deepEqual(expired(1_800_000_012_000).sort(), ["busy-1", "busy-2", "leaving"]);
  });

  for (const [name, open] of Object.entries(stores)) {
    test(`a worker resumes from the rows on ${name}`, async (t) => {
      const worker = startWorker(t, await open("leases"), { keys: ["cursor", "prepared", "finished"] });
      await worker.hold(1);
      const [cursor, prepared] = ["cursor", "prepared"].map((key) => worker.holds.find((hold) => hold.key === key));
      assert.deepEqual([cursor.cursor, cursor.token >= 1798189937702n], ['page "17" é', true]);
      assert.deepEqual([prepared.cursor, prepared.prepared], ["1", { cursor: "2", state: Uint8Array.of(0, 1, 255) }]);
    });

    test(`a shard has its position on ${name}`, async (t) => {
      const worker = startWorker(t, await open("shards"), {});
      const { position, prepared } = await until(LOW, () => worker.holds.find(({ key }) => key === LOW));
      assert.deepEqual(position, { sequence: SEQUENCE, subSequence: 1n });
      assert.deepEqual(prepared, { cursor: `${SEQUENCE}:2`, state: Uint8Array.of(7) });
    });

    test(`a consumer knows its stream and its start on ${name}`, async () => {
      const resumed = { [LOW]: ["AT_SEQUENCE_NUMBER", SEQUENCE], [HIGH]: ["TRIM_HORIZON", undefined] };
      assert.deepEqual(await firstReads(await open("shards"), "clicks"), resumed);
      const since = ["AT_TIMESTAMP", 1798189942.086];
      assert.deepEqual(await firstReads(await open("latest"), ["clicks"]), { [LOW]: since, [HIGH]: since });
      await assert.rejects(firstReads(await open("shards"), "clicks", 1798189939), { kind: "wrongStream" });
    });

    test(`a lock and an election go on from their rows on ${name}`, async () => {
      const store = await open("locks");
      assert.ok((await lock(store, "report").run(({ token }) => token)) >= 1798189943605n);
      // As if the leader had just renewed.
      await tamper(store, "lock:scheduler", { leasekitRenewedAt: { number: String(Date.now()) } });
      const leader = { value: "web-1 leads", token: 1798189943634n, services: new Map([["api", "10.0.0.7:8080"]]) };
      assert.deepEqual(await election(store, "scheduler").leader(), leader);
    });

    test(`an undo file takes its rewind back on ${name}`, async () => {
      const { changes } = await undo(await open("leases"), read("undo.jsonl"), { execute: true });
      const facts = changes.map(({ key, from, to, outcome }) => [key, from, to, outcome]);
      assert.deepEqual(facts, [["rewound", "page-3", "page-9", "changed"]]);
    });
  }
});

test("worker rows say who lives, and a long row is free once its holder is fenced", async (t) => {
  const path = join(scratch(), "leasekit.db");
  copyFileSync(join(folder, "../heartbeats/leasekit.db"), path);
  const { leases, workers } = await status(sqlite(path), { leaseDurationMs: 100 });
  assert.deepEqual(
    leases.map(({ state, long, leaseDurationMs }) => [state, long, leaseDurationMs]),
    Array(4).fill(["expired", true, 2000]),
  );
  assert.deepEqual(
    workers.map(({ id, live }) => [id, live]),
    [["web-1#996518fbea86~2000", false]],
  );
  const worker = startWorker(t, sqlite(path), { heartbeats: true });
  await until("four holds", () => worker.holds.length === 4);
  assert.ok(worker.holds.every(({ cursor }) => cursor === "5"));
});

test("weights, pauses, moves, drains and a removal's undo file mean what they meant", async () => {
  const [store, read] = [memory(), (name) => readFileSync(join(folder, "../steering", name), "utf8")];
  const rows = (name) => JSON.parse(read(name)).Items.map((item) => JSON.stringify(item));
  const table = (name) => ({ scan: async () => ({ rows: rows(name) }), get: async () => {}, write: assert.fail });
  let first;
  const view = (frame) => {
    first = frame;
    throw new Error("one frame is enough");
  };
  await assert.rejects(watch({ ...table("leases.json"), workerRows: () => table("workers.json") }, {}, view), /enough/);
  assert.deepEqual(
    first.leases.map(({ key, weight, paused, moved }) => [key, weight, paused, moved]),
    [
      ["heavy", 100, false, false],
      ["measured", 40, false, false],
      ["moved", 1, false, true],
      ["paused", 1, true, false],
    ],
  );
  assert.deepEqual(
    first.workers.map(({ capacity, maxLeases, address, draining }) => [capacity, maxLeases, address, draining]),
    [
      [2, null, "10.0.0.1:80", false],
      [1, 9, "10.0.0.2:80", false],
      [1, null, null, true],
    ],
  );
  await undo(store, read("undo.jsonl"), { execute: true });
  assert.deepEqual(
    (await status(store)).leases.map(({ key, state, checkpoint }) => [key, state, checkpoint]),
    [["removed", "unowned", "page-5"]],
  );
});

test("once remembers the periods that are done, and not one that failed", async (t) => {
  const store = await stores.DynamoDB("../once/locks");
  const ask = async (name, period) => (await once(store, name, period, () => {})).status;
  t.mock.timers.enable({ apis: ["Date"], now: Date.parse("2026-12-30T23:00:00Z") });
  assert.equal(await ask("fixed", { every: "1day" }), "done");
  t.mock.timers.tick(7_200_000);
  assert.equal(await ask("fixed", { every: "1day" }), "ran");
  for (const [period, expected] of Object.entries({ "2026-10": "done", "2026-11": "done", "2026-12": "ran" }))
    assert.equal(await ask("named", { period }), expected, period);
});

const CHANGES = "arn:aws:dynamodb:us-east-1:123456789012:table/orders/stream/2026-03-01T09:00:00.000";
for (const [file, stream, parent, child] of [
  ["single", CHANGES, "shardId-00000001798596848807-00000000", "shardId-00000001798596848807-00000001"],
  ["list", [CHANGES], "shardId-00000001798596849270-00000000", "shardId-00000001798596849271-00000001"],
]) {
  test(`a consumer of DynamoDB Streams resumes from ${file}.json`, async () => {
    const StartingSequenceNumber = "100000000000000000000";
    const Shards = [
      { ShardId: parent, SequenceNumberRange: { StartingSequenceNumber, EndingSequenceNumber: "9".repeat(21) } },
      { ShardId: child, ParentShardId: parent, SequenceNumberRange: { StartingSequenceNumber } },
    ];
    const about = { StreamArn: CHANGES, StreamStatus: "ENABLED", CreationRequestDateTime: 1772355600, Shards };
    const answer = Buffer.from(
      JSON.stringify({ StreamDescription: about, ShardIterator: "next", Records: [], NextShardIterator: "next" }),
    );
    const [seeks, stop] = [[], new AbortController()];
    const handle = async ({ body }) => {
      const { ShardId, SequenceNumber } = await new Response(body).json();
      if (ShardId && seeks.push([ShardId, SequenceNumber])) stop.abort();
      return { response: { statusCode: 200, headers: {}, body: answer } };
    };
    const options = { client: new DynamoDBStreamsClient(answeredBy(handle)), stream, signal: stop.signal };
    await consumeChanges(await stores.DynamoDB(`../dynamodb-streams/${file}`), options, () => {});
    assert.deepEqual(seeks, [[child, "100000000000000000003"]]);
  });
}
