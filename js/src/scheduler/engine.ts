/** The WASM module of schedulers, which is apart from the main one. */

import { source } from "#scheduler";
import { instantiate } from "../../wasm/scheduler/glue.js";
import { Engine } from "../engine/index.js";
import { Loader } from "../engine/loader.js";
import type { SchedulerModule } from "../engine/messages.js";

const loader = new Loader(source, "leasekit/scheduler.wasm");
let current: Engine<SchedulerModule> | undefined;

/**
 * Supplies the compiled `leasekit/scheduler.wasm`. Call it only where compiling WASM from bytes is forbidden and the
 * bundler sets neither the `workerd` nor the `edge-light` condition.
 */
export function init(module: object): void {
  loader.supply(module);
}

export function engine(): Engine<SchedulerModule> {
  if (!current || current.hasFailed) current = new Engine(instantiate(loader.load()));
  return current;
}
