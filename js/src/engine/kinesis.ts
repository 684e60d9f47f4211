/** The consumer's own WASM module, so that nobody else has to load or bundle it. */

import { source } from "#kinesis";
import { instantiate } from "../../wasm/kinesis/glue.js";
import type { Core } from "./exports.js";
import { Loader } from "./loader.js";

const loader = new Loader(source, "leasekit/kinesis.wasm");
const instances = new WeakMap<Core, unknown>();

/** The instance that goes with `core`. It is used inside that engine's calls, so a trap in either replaces both. */
export function kinesisBeside(core: Core): unknown {
  if (!instances.has(core)) instances.set(core, instantiate(loader.load()));
  return instances.get(core);
}

/**
 * Supplies the compiled `leasekit/kinesis.wasm`, before any other call. Call it, and the `init` of `leasekit`, only
 * where compiling WASM from bytes is forbidden and the bundler sets neither the `workerd` nor the `edge-light` condition.
 */
export function init(module: object): void {
  loader.supply(module);
}
