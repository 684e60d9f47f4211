import assert from "node:assert/strict";
import { after, describe, test } from "node:test";
import { startDynoxide } from "../../support/dynoxide.js";
import { Changes } from "./changes.js";
import { CLEAN_LEASE_MS, flow, kill, kinesisStream, stop } from "./flow.js";

const dynamo = await startDynoxide();
after(() => dynamo.stop());

const SOURCES = {
  "fan-out": async (t) => [{ stream: await kinesisStream(t, { subscriptionMs: 8000 }), fanOut: true }],
  "DynamoDB Streams": async (t) => [{ stream: await Changes.start(t, 4) }],
  "MultiLang processors": async (t) => [{ stream: await kinesisStream(t) }, { rust: "python", node: "javascript" }],
};

for (const [source, open] of Object.entries(SOURCES)) {
  describe(source, { concurrency: true }, () => {
    test("with clean stops, every record arrives once and each key is in order", async (t) => {
      const [setup, kinds] = await open(t);
      const { repeats, logs } = await flow(t, { dynamo, durationMs: CLEAN_LEASE_MS, ...setup }, stop, kinds);
      assert.equal(repeats, 0, `${repeats} records came twice\n${logs}`);
    });

    test("with kills, every record arrives and each key's first deliveries are in order", async (t) => {
      const [setup, kinds] = await open(t);
      const { repeats } = await flow(t, { dynamo, durationMs: 4000, ...setup }, kill, kinds);
      t.diagnostic(`${repeats} records came twice`);
    });
  });
}
