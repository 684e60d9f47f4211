/** Where the compiled core comes from. */

import { source } from "#core";
import { Loader } from "./loader.js";

const loader = new Loader(source, "leasekit/core.wasm");

export function load(): WebAssembly.Module {
  return loader.load();
}

/**
 * Supplies the compiled `leasekit/core.wasm`, before any other call. Call it only where compiling WASM from bytes is
 * forbidden and the bundler sets neither the `workerd` nor the `edge-light` condition.
 */
export function init(module: object): void {
  loader.supply(module);
}
