/** The main WASM module. This folder may use `base`. */

import { source } from "#core";
import { instantiate } from "../../wasm/glue.js";
import { engineOf } from "./instance.js";
import { Loader } from "./loader.js";
import type { AwayModule, MainModule } from "./messages.js";

export const loader = new Loader(source, "leasekit/core.wasm");
export const engine = engineOf<MainModule & AwayModule>(loader, instantiate);

/**
 * Supplies the compiled `leasekit/core.wasm`, before any other call. Call it only where compiling WASM from bytes is
 * forbidden and the bundler sets neither the `workerd` nor the `edge-light` condition.
 */
export function init(module: object): void {
  loader.supply(module);
}
