/** The WASM module of the testing kit and the suite for stores, which is apart from the main one. */

import { source } from "#testing";
import { instantiate } from "../../wasm/testing/glue.js";
import { engineOf } from "./instance.js";
import { Loader } from "./loader.js";
import type { ConformanceModule, TestingModule } from "./messages.js";

export const kit = engineOf<TestingModule & ConformanceModule>(new Loader(source, "leasekit/testing"), instantiate);
