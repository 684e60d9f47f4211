import assert from "node:assert/strict";
import { after, describe, test } from "node:test";
import { startDynoxide, tableName } from "../../support/dynoxide.js";
import { environment } from "./fleet.js";
import { processor, startConsume } from "./multilang.js";
import { startKinesis } from "./streams.js";

const [dynamo, kinesis] = await Promise.all([startDynoxide(), startKinesis()]);
after(() => Promise.all([dynamo.stop(), kinesis.stop()]));

const scripted = [process.execPath, processor("scripted.js")];

const consume = (t, args) => startConsume(t, args, environment(dynamo, kinesis));

const multilang = (t, stream, table, fault, ...flags) =>
  consume(t, [
    stream.name,
    "--store",
    `dynamodb://${table}`,
    ...flags,
    "--multilang",
    "--",
    ...scripted,
    "heard",
    fault,
  ]);
const recordsOf = (messages) => messages.flatMap(({ records = [] }) => records);
const checkpoints = async (table) => (await dynamo.items(table)).map((row) => row.checkpoint.S);

describe("a processor", { concurrency: 3 }, () => {
  for (const [fault, words] of [
    ["exit", "closed its output in processRecords"],
    ["hang", "did not answer processRecords within 8s, and was killed"],
    ["status", "answered processRecords with a status for"],
    ["long", "wrote a line of more than 1 MiB"],
  ]) {
    test(`with the fault "${fault}" costs only its shard, which starts again from its checkpoint`, async (t) => {
      const stream = await kinesis.createStream(2);
      await stream.produce(60);
      const worker = multilang(t, stream, tableName(), fault, "--max-records", "10", "--response-timeout", "8s");
      await worker.until("all records", () => new Set(recordsOf(worker.heard()).map(({ data }) => data)).size === 60);
      assert.equal((await worker.stop()).code, 0);

      const ofShard = (digit) => worker.heard().filter(({ shard }) => shard.endsWith(digit));
      const starts = (digit) => ofShard(digit).flatMap((it) => (it.action === "initialize" ? [it.sequenceNumber] : []));
      assert.deepEqual(
        [starts("0"), starts("1")],
        [["TRIM_HORIZON", recordsOf(ofShard("0"))[9].sequenceNumber], ["TRIM_HORIZON"]],
      );
      assert.equal(recordsOf(worker.heard()).length, 70);
      assert(worker.output.includes(words) && !worker.output.includes("\x1b"), worker.output);
      for (const { pid } of worker.heard()) assert.throws(() => process.kill(pid, 0), { code: "ESRCH" });
    });
  }

  test("gets each checkpoint answered as KCL would, and the messages of a stop", async (t) => {
    const [stream, table] = [await kinesis.createStream(1), tableName()];
    await stream.produce(3);
    const worker = multilang(t, stream, table, "checkpoints");
    await worker.until("the answers", () => worker.heard().length === 7);
    await worker.stop();
    const [heard, refused] = [worker.heard(), "IllegalArgumentException"];
    assert.deepEqual(
      heard.map(({ action, error }) => (action === "checkpoint" ? error : action)),
      ["initialize", "InvalidStateException", "processRecords", null, refused, refused, refused].concat(
        "shutdownRequested",
        "leaseLost",
        "InvalidStateException",
      ),
    );
    const { sequenceNumber, approximateArrivalTimestamp, ...record } = heard[2].records[1];
    assert.deepEqual(record, { action: "record", data: btoa("1"), partitionKey: "key-1", subSequenceNumber: 0 });
    assert(Number.isInteger(approximateArrivalTimestamp));
    assert.deepEqual(
      [heard[3].sequenceNumber, heard[3].subSequenceNumber, await checkpoints(table)],
      [sequenceNumber, null, [sequenceNumber]],
    );
  });

  test("that never checkpoints has nothing stored, not even the end of its shard", async (t) => {
    const [stream, table] = [await kinesis.createStream(1), tableName()];
    await stream.produce(3);
    await stream.split(0);
    const worker = multilang(t, stream, table, "none");
    await worker.until("a second try", () => worker.heard().filter(({ action }) => action === "shardEnded").length > 1);
    await worker.stop();
    assert.deepEqual(await checkpoints(table), ["TRIM_HORIZON"]);
    assert.match(worker.output, /did not checkpoint in shardEnded/);
  });
});

describe("a processor that KCL puts up with", { concurrency: 3 }, () => {
  async function startWith(t, habit, records, ...flags) {
    const [stream, table] = [await kinesis.createStream(1), tableName()];
    await stream.produce(records);
    const program = habit.endsWith(".sh")
      ? ["bash", processor(habit)]
      : [process.execPath, processor("habits.js"), "heard", habit];
    const worker = consume(t, [
      stream.name,
      "--store",
      `dynamodb://${table}`,
      ...flags,
      "--multilang",
      "--",
      ...program,
    ]);
    const stored = () => checkpoints(table).catch(() => []);
    return Object.assign(worker, {
      stream,
      stored,
      answers: () => worker.heard().filter(({ action }) => action === "checkpoint"),
      ofParent: () => worker.heard().filter(({ shard }) => shard.endsWith("0")),
      async split() {
        await stream.split(0);
        await worker.until("the shard's end", async () => (await stored()).includes("SHARD_END"));
      },
    });
  }

  for (const [habit, farewells] of [
    ["early-kcl1", ["TERMINATE"]],
    ["kcl1", ["shardEnded", "TERMINATE"]],
  ]) {
    test(`has only its checkpoint stored, and ends its shard, on the library ${habit}`, async (t) => {
      const worker = await startWith(t, habit, 3);
      await worker.until("an answer", () => worker.answers().length);
      assert.deepEqual(await worker.stored(), [recordsOf(worker.heard())[0].sequenceNumber]);
      await worker.split();
      const last = worker.ofParent().filter(({ action }) => /^(shardEnded|shutdown)$/.test(action));
      assert.deepEqual(
        last.map(({ action, reason }) => reason ?? action),
        farewells,
      );
      await worker.until("the children", () => new Set(worker.heard().map(({ shard }) => shard)).size === 3);
      assert.equal((await worker.stop()).code, 0);
      assert.equal(worker.heard().filter(({ reason }) => reason === "ZOMBIE").length, 2);
    });
  }

  test("ends an empty shard with its initial position", async (t) => {
    const worker = await startWith(t, "start", 0);
    await worker.split();
    assert.deepEqual(
      worker.answers().map(({ sequenceNumber, error }) => [sequenceNumber, error]),
      [["TRIM_HORIZON", null]],
    );
  });

  test("gives its sequence number as a number", async (t) => {
    const worker = await startWith(t, "number", 3);
    await worker.until("an answer", () => worker.answers().length);
    assert.deepEqual(await worker.stored(), [recordsOf(worker.heard())[1].sequenceNumber]);
  });

  test("has nothing stored for a position under another name", async (t) => {
    const worker = await startWith(t, "misnamed", 3);
    await worker.until("an answer", () => worker.answers().length);
    assert.deepEqual(
      [worker.answers()[0].error, await worker.stored()],
      ["IllegalArgumentException", ["TRIM_HORIZON"]],
    );
  });

  test("checkpoints after its status, and gets each answer before the next batch", async (t) => {
    const worker = await startWith(t, "late", 6, "--max-records", "2");
    await worker.split();
    const batch = ["processRecords", "checkpoint"];
    assert.deepEqual(
      worker
        .ofParent()
        .map(({ action }) => action)
        .slice(0, 8),
      ["initialize", ...batch, ...batch, ...batch, "shardEnded"],
    );
  });

  test("has no batch stored that it has not read", async (t) => {
    const worker = await startWith(t, "dawdler.sh", 4, "--max-records", "2");
    const [stored] = await worker.until("a checkpoint", async () => {
      const stored = await worker.stored();
      return /^\d/.test(stored[0]) && stored;
    });
    const place = {
      StreamName: worker.stream.name,
      ShardId: "shardId-000000000000",
      ShardIteratorType: "TRIM_HORIZON",
    };
    const { Records } = await worker.stream.call("GetRecords", await worker.stream.call("GetShardIterator", place));
    assert.equal(stored, Records[1].SequenceNumber);
  });
});
