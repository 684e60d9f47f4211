import assert from "node:assert/strict";
import { after, describe, test } from "node:test";
import { memory } from "leasekit";
import { consume, eachShard } from "leasekit/kinesis";
import { itemOf } from "../../support/share.js";
import { until } from "../../support/wait.js";
import { startKinesis } from "./streams.js";

const kinesis = await startKinesis();
after(() => kinesis.stop());
const FIRST = "shardId-000000000000";
const textOf = ({ data }) => Buffer.from(data).toString();

function startWorker(t, store, options, handler) {
  const controller = new AbortController();
  const defaults = { client: kinesis.client, signal: controller.signal, logger: { warn() {} } };
  const done = consume(store, { ...defaults, ...options }, handler);
  const stop = () => controller.abort() ?? done;
  t.after(stop);
  return stop;
}

describe("eachShard", { concurrency: true }, () => {
  test("keeps state for each shard, flushes on an idle one, and starts from a checkpoint by sequence number", async (t) => {
    const [store, stream, story] = [memory(), await kinesis.createStream(1), []];
    await stream.produce(3);
    let second;
    const handler = eachShard(async (shard) => {
      story.push(["start", shard.shard, shard.position.sequence]);
      const buffer = [];
      for await (const batch of shard) {
        buffer.push(...batch.records);
        if (batch.last || batch.records.length > 0 || buffer.length === 0) continue;
        second ??= buffer[1].sequenceNumber;
        await assert.rejects(batch.checkpoint("9".repeat(60)), { name: "CheckpointRefused", message: /not delivered/ });
        await batch.checkpoint(second);
        story.push(buffer.splice(0).map(textOf));
      }
      story.push(["end", shard.held]);
    });
    const options = { stream: stream.name, manualCheckpoints: true, idleIntervalMs: 50 };
    for (const length of [2, 5]) {
      const stop = startWorker(t, store, options, handler);
      await until("a flush", () => story.length === length);
      await stop();
    }
    const end = ["end", true];
    assert.deepEqual(story, [
      ["start", FIRST, "TRIM_HORIZON"],
      ["0", "1", "2"],
      end,
      ["start", FIRST, second],
      ["2"],
      end,
    ]);
  });

  test("counts a batch as handled only when the next is asked for, and a shard's end only on a return", async (t) => {
    const [store, stream, seen] = [memory(), await kinesis.createStream(1), []];
    await stream.produce(2);
    await stream.split(0);
    let runs = 0;
    const handler = eachShard(async (shard) => {
      if (shard.shard === FIRST) runs++;
      for await (const { records, last } of shard) {
        if (shard.shard === FIRST) seen.push(last ?? textOf(records[0]));
        if (runs === 1 && seen.length === 2) return;
      }
      if (runs === 2) throw new Error("the flush failed");
    });
    startWorker(t, store, { stream: stream.name, maxRecords: 1, leaseDurationMs: 3000 }, handler);
    await until("the end", async () => runs > 0 && (await itemOf(store, FIRST)).checkpoint.S === "SHARD_END");
    assert.deepEqual(seen, ["0", "1", "1", "shardEnd", "shardEnd"]);
  });
});

test("a wrong consumer or a stream of the other service is refused at once", async () => {
  for (const [options, message] of [
    [{ stream: "clicks", fanOut: "my app" }, /"my app" is no fan-out consumer/],
    [{ stream: "arn:aws:dynamodb:us-east-1:123456789012:table/orders" }, /API for DynamoDB Streams/],
  ]) {
    await assert.rejects(
      consume(memory(), { client: kinesis.client, ...options }, () => {}),
      { name: "RangeError", message },
    );
  }
});
