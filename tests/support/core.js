import assert from "node:assert/strict";
import { loader } from "../../js/dist/engine/index.js";
import { wrap } from "../../js/dist/engine/module.js";
import { instantiate } from "../../js/wasm/glue.js";

/** A new instance of the bare WASM module. js/src/engine/messages.ts lists what it has. */
export function newCore() {
  return wrap(instantiate(loader.load()));
}

const asJson = (value) =>
  JSON.parse(JSON.stringify(value, (_, part) => (part instanceof Uint8Array ? [...part] : part)));

/** Feeds a recorded trace to the module, and asserts that each step is the same. All of it is in serde's JSON form. */
export function replay({ settings, seed, steps }, core = newCore()) {
  const worker = core.start("worker", settings, BigInt(seed));
  for (const [index, { now, input, step }] of steps.entries()) {
    assert.deepEqual({ index, ...asJson(worker.step(now.monotonic, now.wall, input)) }, { index, ...step });
  }
  worker.free();
}
