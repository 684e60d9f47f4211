/** The plan's own small WASM module. It shares nothing with the worker's, so neither loads the other. */

import { source } from "#plan";
import { instantiate } from "../../wasm/plan/glue.js";
import { explain } from "../base/arguments.js";
import { Loader } from "../engine/loader.js";
import type { PlanModule, PlanSettings } from "../engine/messages.js";
import { type Given, wrap } from "../engine/module.js";
import type { Plan } from "./types.js";

/** An instance's memory never shrinks, so one that has read more than this is let go. */
const KEEP_BYTES = 8 << 20;

const loader = new Loader(source, "leasekit/plan.wasm");
let instance: PlanModule | undefined;

/**
 * Supplies the compiled `leasekit/plan.wasm`. Call it only where compiling WASM from bytes is forbidden and the
 * bundler sets neither the `workerd` nor the `edge-light` condition.
 */
export function init(module: object): void {
  loader.supply(module);
  instance = undefined;
}

export function core(): PlanModule {
  instance ??= wrap<PlanModule>(instantiate(loader.load()));
  return instance;
}

export function ask(settings: Given<PlanSettings>, bodies: Uint8Array[], wall: number, memo: string): Plan {
  const { checkScanSize, start } = core();
  const bytes = bodies.reduce((sum, body) => sum + body.length, 0);
  try {
    checkScanSize(bytes);
    const planner = start("planner", settings);
    try {
      return planner.plan(
        { monotonic: 0, wall },
        bodies.map((dynamodb) => ({ dynamodb })),
        memo,
      ) as Plan;
    } finally {
      planner.free();
    }
  } catch (cause) {
    if (typeof cause === "string") throw new TypeError(cause);
    instance = undefined;
    throw new Error(`the WASM engine failed: ${explain(cause)}`, { cause });
  } finally {
    if (bytes + memo.length > KEEP_BYTES) instance = undefined;
  }
}
