import assert from "node:assert/strict";
import { after, describe, test } from "node:test";
import { memory } from "leasekit";
import { consume, eachRecord } from "leasekit/kinesis";
import { status } from "leasekit/operate";
import { engine } from "../../../js/dist/engine/index.js";
import { freePort } from "../../support/processes.js";
import { sleep, until } from "../../support/wait.js";
import { aggregate, kinesisClient, startKinesis } from "./streams.js";

const kinesis = await startKinesis();
after(() => kinesis.stop());

const text = ({ data }) => Buffer.from(data).toString();
const range = (first, end) => Array.from({ length: end - first }, (_, index) => first + index);

/** Runs a consumer until `stop`, or the end of the test. `seen` has the number of each record that was handled. */
function run(t, store, options, handler = () => {}) {
  const [controller, seen, notices] = [new AbortController(), [], []];
  const onNotice = (notice) => notices.push(notice);
  const defaults = { client: kinesis.client, pollIntervalMs: 200, onNotice, logger: { warn() {} } };
  const done = consume(store, { ...defaults, signal: controller.signal, ...options }, async (batch) => {
    await handler(batch);
    seen.push(...batch.records.map(text).map(Number));
  });
  const stop = () => {
    controller.abort();
    return done;
  };
  t.after(() => stop().catch(() => {}));
  return {
    seen,
    notices,
    done,
    stop,
    sees: (count) =>
      until(
        () => `${count} of ${seen}`,
        () => seen.length >= count,
      ),
  };
}

describe("consume", { concurrency: true }, () => {
  test("delivers records with their origin, reports lag, and resumes after a clean stop", async (t) => {
    const [stream, store, batches, lags] = [await kinesis.createStream(1), memory(), [], []];
    await stream.produce(3);
    const first = run(t, store, { stream: stream.name, onLag: (lag) => lags.push(lag) }, (batch) =>
      batches.push(batch),
    );
    await first.sees(3);
    await first.stop();
    const { sequenceNumber, arrivedAtMs, data, ...rest } = batches[0].records[2];
    const origin = { stream: stream.name, shard: "shardId-000000000000" };
    assert.deepEqual(rest, { ...origin, subSequenceNumber: 0, partitionKey: "key-2" });
    assert(/^\d{56}$/.test(sequenceNumber) && Math.abs(Date.now() - arrivedAtMs) < 600_000);
    // The records of one call can arrive in different milliseconds.
    assert.deepEqual(lags[0], { ...origin, lagMs: arrivedAtMs - batches[0].records[0].arrivedAtMs });

    await stream.produce(2);
    const second = run(t, store, { stream: stream.name });
    await second.sees(2);
    assert.deepEqual(second.seen, [3, 4]);
  });

  test("weighs each shard by its throughput, which needs heartbeats", async (t) => {
    const [stream, store] = [await kinesis.createStream(4), memory()];
    const options = { stream: stream.name, weighByThroughput: true, leaseDurationMs: 3000 };
    await assert.rejects(run(t, store, options).done, { name: "RangeError", message: /needs heartbeats/ });
    for (const worker of ["a", "b"]) run(t, store, { ...options, worker, heartbeats: true });
    await until("the busy shard to have a worker to itself", async () => {
      for (let n = 0; n < 5; n++) await stream.put([["one key", "0".padEnd(20_000)]]);
      const { workers } = await status(store);
      return workers.some(({ held, load }) => held === 1 && load > 10) && workers.some(({ held }) => held === 3);
    });
  });

  test("gives up only the record that keeps failing, and only once its callback succeeds", async (t) => {
    const stream = await kinesis.createStream(1);
    await stream.produce(200);
    const [failures, handled, aside] = [{ 20: 2, 40: 2, 60: 1, 100: 99 }, [], []];
    const handler = (record) => {
      if (failures[text(record)]-- > 0) throw new Error("broken");
      handled.push(Number(text(record)));
    };
    const onGiveUp = (record, error) => assert.notEqual(aside.push(`${text(record)} ${error.message}`), 1);
    run(t, memory(), { stream: stream.name }, eachRecord(handler, { maxAttempts: 3, onGiveUp }));
    await until("the last record", () => handled.includes(199));
    assert.deepEqual(handled, [...range(0, 100), ...range(101, 200)]);
    assert.deepEqual([aside, failures[100]], [["100 broken", "100 broken"], 95]);
    assert.throws(() => eachRecord(handler, { maxAttempts: 3 }), /onGiveUp is undefined/);
  });

  test("starts at a time, or at the latest even if the lease moves before a record comes", async (t) => {
    const [stream, store] = [await kinesis.createStream(1), memory()];
    await stream.produce(3);
    await sleep(2100);
    const from = new Date();
    const events = [];
    const first = run(t, store, { stream: stream.name, from: "latest", onEvent: (event) => events.push(event) });
    await until("a hold", () => events.length);
    await first.stop();
    await stream.produce(2);
    const later = [
      run(t, store, { stream: stream.name, from: "latest" }),
      run(t, memory(), { stream: stream.name, from }),
    ];
    for (const consumer of later) {
      await consumer.sees(2);
      assert.deepEqual(consumer.seen, [3, 4]);
    }
  });

  test("retries a failed batch after the handler's own checkpoint, in the middle of an aggregate", async (t) => {
    const [stream, error] = [await kinesis.createStream(1), new Error("the sink is down")];
    await stream.put([["a", aggregate({ keys: ["a"], parts: range(0, 6).map((n) => ({ key: 0, data: `${n}` })) })]]);
    const consumer = run(t, memory(), { stream: stream.name }, async ({ attempt, records, checkpoint }) => {
      if (attempt === 1) await checkpoint(records[1]);
      if (attempt < 3) throw error;
    });
    await consumer.sees(4);
    assert.deepEqual(consumer.seen, range(2, 6));
    assert.deepEqual(
      consumer.notices.filter(({ kind }) => kind === "batchFailed").map((it) => it.error),
      [error, error],
    );
  });

  test("retries after the furthest checkpoint that a failing handler did not await", async (t) => {
    const stream = await kinesis.createStream(1);
    await stream.put([["a", aggregate({ keys: ["a"], parts: range(0, 12).map((n) => ({ key: 0, data: `${n}` })) })]]);
    const consumer = run(t, memory(), { stream: stream.name }, async ({ attempt, records, checkpoint }) => {
      if (attempt > 1) return checkpoint(records[0]);
      for (const index of [10, 2]) checkpoint(records[index]).catch(() => {});
      throw new Error("the sink is down");
    });
    await consumer.sees(1);
    assert.deepEqual(consumer.seen, [11]);
  });

  test("leaves manual and two-phase checkpoints to the handler", async (t) => {
    const [stream, store, lasts] = [await kinesis.createStream(1), memory(), []];
    const options = { stream: stream.name, manualCheckpoints: true };
    await stream.produce(5);
    let kept;
    const first = run(t, store, options, async (batch) => {
      kept ??= batch.records;
      if (batch.last !== "windUp") return;
      await assert.rejects(batch.checkpoint({ ...kept[4], shard: "other" }), { name: "CheckpointRefused" });
      await batch.checkpoint(kept[1]);
      await batch.prepare(kept[3], Uint8Array.of(7));
      throw new Error("the flush failed");
    });
    await first.sees(5);
    await first.stop();
    assert.equal(first.notices.find(({ kind }) => kind === "batchFailed").error.message, "the flush failed");

    await stream.split(0);
    await stream.produce(1);
    const second = run(t, store, options, ({ last, prepared }) => lasts.push([last, prepared]));
    await second.sees(4);
    const prepared = { cursor: kept[3].sequenceNumber, state: Uint8Array.of(7) };
    assert.deepEqual(second.seen, range(2, 6));
    assert.deepEqual(lasts, [
      [undefined, prepared],
      ["shardEnd", prepared],
      [undefined, undefined],
    ]);
  });

  test("reads several streams, by name or by ARN", async (t) => {
    const [a, b, store] = [await kinesis.createStream(4), await kinesis.createStream(1), memory()];
    await Promise.all([a.produce(20), b.produce(5)]);
    const { StreamARN, StreamCreationTimestamp } = await b.summary();
    await run(t, store, { stream: [a.name, StreamARN] }).sees(25);
    assert(await store.get(`000000000000:${b.name}:${StreamCreationTimestamp}:shardId-000000000000`));
  });

  test("refuses another stream's table, a recreated stream, a missing stream and a dead endpoint", async (t) => {
    const [a, b, store] = [await kinesis.createStream(1), await kinesis.createStream(1), memory()];
    await a.produce(1);
    const first = run(t, store, { stream: a.name });
    await first.sees(1);
    const refusal = (kind, message) => ({ name: "KinesisError", kind, message });
    await assert.rejects(
      run(t, store, { stream: b.name }).done,
      refusal("wrongStream", RegExp(`${a.name}.*${b.name}`)),
    );
    await Promise.all([
      assert.rejects(first.done, refusal("missingStream", /never creates|being deleted/)),
      a.delete(),
    ]);
    await sleep(1000);
    await a.create(1);
    await assert.rejects(run(t, store, { stream: a.name }).done, refusal("wrongStream", /created at.*created at/));
    const client = kinesisClient(`http://127.0.0.1:${await freePort()}`);
    await assert.rejects(
      run(t, memory(), { client, stream: "any" }).done,
      refusal("unavailable", /check the endpoint/),
    );
  });

  test("refuses wrong options at once", async () => {
    for (const [options, message] of [
      [{ stream: undefined }, /stream is undefined/],
      [{ stream: [] }, /give one stream/],
      [{ stream: "a b" }, /"a b" is no stream/],
      [{ client: {} }, /give a KinesisClient/],
      [{ from: "LATEST" }, /give "oldest", "latest"/],
      [{ from: new Date("x") }, /valid Date/],
      [{ from: new Date(Date.now() + 3_600_000) }, /in the future/],
      [{ maxRecords: 10_001 }, /choose 1 to 10000/],
      [{ leaseDurationMs: 1 }, /leaseDurationMs/],
      [{ keys: [] }, /"keys" is not known/],
    ]) {
      await assert.rejects(
        consume(memory(), { client: kinesis.client, stream: "a", ...options }, () => {}),
        message,
      );
    }
  });
});

test("a consumer goes on after a trap", async (t) => {
  const stream = await kinesis.createStream(1);
  await stream.produce(2);
  const consumer = run(t, memory(), { stream: stream.name, leaseDurationMs: 2000 });
  await consumer.sees(2);
  assert.throws(() => engine().call(() => assert.fail("a trap")), { name: "EngineFailure" });
  await stream.produce(1);
  await until("the next record", () => consumer.seen.includes(2));
});
