/** The plan's own small WASM module. It shares nothing with the worker's, so neither loads the other. */

import { source } from "#plan";
import { instantiate } from "../../wasm/plan/glue.js";
import { explain } from "../base/arguments.js";
import { Loader } from "../engine/loader.js";
import type { Page, PlanModule, PlanSettings } from "../engine/messages.js";
import { type Given, wrap } from "../engine/module.js";
import type { Plan, Wait } from "./types.js";

/** An instance's memory never shrinks, so one that has read more than this is let go. */
const KEEP_BYTES = 64 << 20;
const ANY_TIME = { monotonic: 0, wall: 0 };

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

export function ask(settings: Given<PlanSettings>, pages: Page[], wall: number, memo: string): Plan {
  const { checkScanSize, start } = core();
  const bytes = pages
    .flatMap((page): readonly { length: number }[] => ("dynamodb" in page ? [page.dynamodb] : page.rows.rows))
    .reduce((sum, part) => sum + part.length, 0);
  try {
    checkScanSize(bytes);
    const planner = start("pagedPlanner", [settings, wall, memo]);
    try {
      for (const page of pages) planner.read(ANY_TIME, page);
      const { plan, keys, kinds } = planner.finish(ANY_TIME) as { plan: Plan; keys: string[]; kinds: number[] };
      return {
        ...plan,
        waiting: keys.map((key, index) => ({ ...(plan.waiting[kinds[index] as number] as Wait), key })),
      };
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
