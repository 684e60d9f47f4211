import assert from "node:assert/strict";
import { test } from "node:test";
import { LeaseLost, memory } from "leasekit";
import { newCore, replay } from "../support/core.js";
import { itemOf, startWorker } from "../support/share.js";
import { until } from "../support/wait.js";

const memories = [];
WebAssembly.Instance = class extends WebAssembly.Instance {
  constructor(...args) {
    super(...args);
    if (this.exports.machine_step) memories.push(this.exports.memory);
  }
};
/** Makes the next call into the newest instance fail for real. */
const wreckEngine = () => new Uint8Array(memories.at(-1).buffer).fill(0xff);

test("a trap ends every hold of every worker, writes nothing, and they start again as new workers", async (t) => {
  const store = memory();
  let [stalled, writes] = [false, 0];
  const write = (change) => (++writes && stalled ? new Promise(() => {}) : store.write(change));
  const options = (key) => ({ keys: [key], leaseDurationMs: 3000 });
  const workers = ["a", "b"].map((key) => startWorker(t, { ...store, write }, options(key)));
  const holds = await Promise.all(workers.map((worker) => worker.hold()));
  await holds[0].checkpoint("kept");
  const owner = (await itemOf(store, "a")).leaseOwner.S;
  let otherWasHeld;
  holds[0].signal.addEventListener("abort", () => {
    otherWasHeld = holds[1].held;
  });

  stalled = true;
  const pending = holds[0].checkpoint("never acknowledged");
  const writesBefore = writes;
  wreckEngine();
  const trapping = holds[1].checkpoint("traps");
  stalled = false;
  assert.deepEqual([holds[0].held, holds[1].held, otherWasHeld, writes], [false, false, false, writesBefore]);
  const lost = { constructor: LeaseLost, reason: "engineFailed" };
  await Promise.all([assert.rejects(pending, lost), assert.rejects(trapping, lost)]);

  for (const [index, worker] of workers.entries()) {
    assert.equal(holds[index].signal.reason.reason, "engineFailed");
    assert.match((await worker.event("engineFailed")).message, /WASM engine failed/);
    assert.ok((await worker.hold(1)).token > holds[index].token);
  }
  assert.equal(workers[0].holds[1].cursor, "kept");
  assert.notEqual((await itemOf(store, "a")).leaseOwner.S, owner);
});

test("after a trap no second handler starts beside one that has not returned", async (t) => {
  let release;
  const blocked = new Promise((resolve) => {
    release = resolve;
  });
  const worker = startWorker(t, memory(), { keys: ["a"], leaseDurationMs: 1000 }, () => blocked);
  await worker.hold();
  wreckEngine();
  await until("the next claim", () => worker.events.filter(({ kind }) => kind === "acquired").length > 1);
  assert.equal(worker.holds.length, 1);
  release();
  await worker.hold(1);
});

test("the bare module replays a trace, and notices a different step", () => {
  const now = { monotonic: 0, wall: 1_800_000_000_000 };
  const step = { actions: [{ type: "send", id: 1, request: { scan: { after: null } } }], wakeAt: 10_000 };
  const trace = (step) => ({
    settings: { worker: null, keys: "existing" },
    seed: 7,
    steps: [{ now, input: "tick", step }],
  });
  replay(trace(step));
  assert.throws(() => replay(trace({ ...step, wakeAt: 1 })), assert.AssertionError);
});

test("the bare module refuses a malformed input and stays usable", () => {
  const worker = newCore().start("worker", {}, 7n);
  assert.throws(() => worker.step(0, 0, { nonsense: 1 }), /unknown variant/);
  assert.equal(worker.step(0, 0, "tick").actions.length, 1);
});
