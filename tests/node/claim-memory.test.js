// It is alone in its process, since it measures that process's memory.
import assert from "node:assert/strict";
import { test } from "node:test";
import { setImmediate } from "node:timers/promises";
import { setFlagsFromString } from "node:v8";
import { runInNewContext } from "node:vm";
import { memory } from "leasekit";
import { claim, plan, scan } from "leasekit/plan";

setFlagsFromString("--expose-gc");
const collect = runInNewContext("gc");
const CURSOR = "x".repeat(50_000);

async function bytesAfter(claims) {
  for (let count = 0; count < claims; count++) {
    const store = memory();
    const [take] = plan({ table: "t", worker: "me", keys: ["a"], rows: await scan(store) }).takes;
    const hold = await claim(take, store);
    await hold.checkpoint(CURSOR);
    await hold.release();
    collect();
    await setImmediate();
  }
  return process.memoryUsage().external;
}

test("claims that nobody uses any more give their WASM memory back", async () => {
  const [before, after] = [await bytesAfter(20), await bytesAfter(100)];
  assert.ok(after - before < 10 * CURSOR.length, `it has grown by ${after - before} bytes`);
});
