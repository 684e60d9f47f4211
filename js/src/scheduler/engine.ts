/** The WASM module of schedulers, which is apart from the main one. */

import { source } from "#scheduler";
import { instantiate } from "../../wasm/scheduler/glue.js";
import { engineOf } from "../engine/instance.js";
import { Loader } from "../engine/loader.js";
import type { AwayModule, SchedulerModule, WakeModule } from "../engine/messages.js";

const loader = new Loader(source, "leasekit/scheduler.wasm");
export const engine = engineOf<SchedulerModule & WakeModule & AwayModule>(loader, instantiate);

/**
 * Supplies the compiled `leasekit/scheduler.wasm`. Call it only where compiling WASM from bytes is forbidden and the
 * bundler sets neither the `workerd` nor the `edge-light` condition.
 */
export function init(module: object): void {
  loader.supply(module);
}
