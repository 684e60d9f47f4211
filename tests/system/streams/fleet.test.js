import assert from "node:assert/strict";
import { after, test } from "node:test";
import { startDynoxide } from "../../support/dynoxide.js";
import { CLEAN_LEASE_MS, flow, kill, kinesisStream, stop } from "./flow.js";

const dynamo = await startDynoxide();
after(() => dynamo.stop());

test("with clean stops, every record arrives once and each key is in order", async (t) => {
  const { repeats, logs } = await flow(t, { dynamo, stream: await kinesisStream(t), durationMs: CLEAN_LEASE_MS }, stop);
  assert.equal(repeats, 0, `${repeats} records came twice\n${logs}`);
});

test("with kills and no ChildShards, every record arrives and each key's first deliveries are in order", async (t) => {
  const stream = await kinesisStream(t, { childShards: false });
  const { repeats } = await flow(t, { dynamo, stream, durationMs: 4000 }, kill);
  t.diagnostic(`${repeats} records came twice`);
});

test("with heartbeats, every record arrives in order through stops and kills", async (t) => {
  const end = (worker, others) => (others % 2 === 0 ? worker.kill() : worker.stop());
  await flow(t, { dynamo, stream: await kinesisStream(t), durationMs: 4000, heartbeats: true }, end);
});
