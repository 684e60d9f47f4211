// The simulator's traces, recorded natively, must give the same actions through the module in Node.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { join } from "node:path";
import { test } from "node:test";
import { newCore, replay } from "../support/core.js";
import { root } from "../support/paths.js";
import { assertFits, schema, validatorOf } from "../support/schema.js";

const SEEDS = 300;

test("the module in Node repeats the native core's every action, and each message fits the schema", (t) => {
  const simulator = join(process.env.CARGO_TARGET_DIR ?? join(root, "target"), "sim/leasekit-sim");
  const lines = execFileSync(simulator, ["traces", String(SEEDS)], { encoding: "utf8", maxBuffer: 1 << 29 });
  const core = newCore();
  const kinds = new Set();
  let count = 0;
  for (const { settings, seed, steps } of lines.trim().split("\n").map(JSON.parse)) {
    replay({ settings, seed, steps: steps.map(([now, input, step]) => ({ now, input, step })) }, core);
    for (const action of steps.flatMap(([, , step]) => step.actions)) kinds.add(action.type);
    assertFits("worker.settings", settings);
    for (const [, input, step] of steps) {
      assertFits("worker.input", input);
      assertFits("worker.step", step);
    }
    count += steps.length;
  }
  assert.equal(kinds.size, 12, `the traces have every kind of action, not only ${[...kinds]}`);
  t.diagnostic(`${count} steps`);
});

test("every definition of the schema compiles, and a wrong message does not fit", () => {
  for (const name of Object.keys(schema.$defs)) assert.ok(validatorOf(name), name);
  assert.equal(validatorOf("worker.input")({ returned: { hold: "1" } }), false);
  assert.equal(validatorOf("worker.settings")({ leaseDuration: 1 }), false);
});
