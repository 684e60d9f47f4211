/** The WASM module of a scheduler's callers, which is apart from the main one. */

import { source } from "#wake";
import { instantiate } from "../../wasm/wake/glue.js";
import { engineOf } from "../engine/instance.js";
import { Loader } from "../engine/loader.js";
import type { AwayModule, WakeModule } from "../engine/messages.js";

const loader = new Loader(source, "leasekit/wake.wasm");
export const engine = engineOf<WakeModule & AwayModule>(loader, instantiate);

/**
 * Supplies the compiled `leasekit/wake.wasm`. Call it only where compiling WASM from bytes is forbidden and the
 * bundler sets neither the `workerd` nor the `edge-light` condition.
 */
export function init(module: object): void {
  loader.supply(module);
}
