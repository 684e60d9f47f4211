/** The WASM module of the testing kit, which is apart from the main one. */

import { source } from "#testing";
import { instantiate } from "../../wasm/testing/glue.js";
import { Engine } from "../engine/index.js";
import { Loader } from "../engine/loader.js";
import type { TestingModule } from "../engine/messages.js";

let current: Engine<TestingModule> | undefined;

export function kit(): Engine<TestingModule> {
  current ??= new Engine(instantiate(new Loader(source, "leasekit/testing").load()));
  return current;
}
