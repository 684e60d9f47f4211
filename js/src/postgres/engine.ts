/** The WASM module of this store, which is apart from the main one. */

import { source } from "#postgres";
import { instantiate } from "../../wasm/postgres/glue.js";
import { engineOf } from "../engine/instance.js";
import { Loader } from "../engine/loader.js";
import type { PostgresLimits, PostgresModule } from "../engine/messages.js";

export type { PostgresOutcome, PostgresPlace } from "../engine/messages.js";

const loader = new Loader(source, "leasekit/postgres.wasm");
export const engine = engineOf<PostgresModule>(loader, instantiate);

/**
 * Supplies the compiled `leasekit/postgres.wasm`. Call it only where compiling WASM from bytes is forbidden and the
 * bundler sets neither the `workerd` nor the `edge-light` condition.
 */
export function init(module: object): void {
  loader.supply(module);
}

/** The time limits of a connection. */
export function limits(): PostgresLimits {
  return engine().call((core) => core.postgresLimits())[1];
}
