/** The WASM module of this store, which is apart from the main one. */

import { source } from "#dynamodb";
import { instantiate } from "../../wasm/dynamodb/glue.js";
import { engineOf } from "../engine/instance.js";
import { Loader } from "../engine/loader.js";
import type { DynamodbModule } from "../engine/messages.js";

const loader = new Loader(source, "leasekit/dynamodb.wasm");
export const engine = engineOf<DynamodbModule>(loader, instantiate);

/**
 * Supplies the compiled `leasekit/dynamodb.wasm`. Call it only where compiling WASM from bytes is forbidden and the
 * bundler sets neither the `workerd` nor the `edge-light` condition.
 */
export function init(module: object): void {
  loader.supply(module);
}
