/** An instance of any of the WASM modules, and its replacement after a trap. */

import { explain, isObject } from "../base/arguments.js";
import { StoreError, type StoreErrorKind } from "../base/errors.js";
import type { Loader } from "./loader.js";
import type { MainModule } from "./messages.js";
import { type Resource, wrap } from "./module.js";

/** The instance trapped. Nothing that lived in it can be used again. */
export class EngineFailure extends Error {
  override readonly name = "EngineFailure";
}

/** The core refused an argument. The instance is unharmed. */
export class Refusal extends TypeError {}

/** A seed for a machine. It has to be new at every start. */
export function randomSeed(): bigint {
  return new DataView(crypto.getRandomValues(new Uint8Array(8)).buffer).getBigUint64(0);
}

/** Returns how to get a module's working instance, which is made on first use. */
export function engineOf<C>(loader: Pick<Loader, "load">, instantiate: (compiled: object) => unknown): () => Engine<C> {
  let current: Engine<C> | undefined;
  return () => {
    if (!current || current.hasFailed) current = new Engine(instantiate(loader.load()));
    return current;
  };
}

export class Engine<C = MainModule> {
  readonly #core: C;
  readonly #watchers = new Set<(failure: EngineFailure) => void>();
  #failure: EngineFailure | undefined;

  constructor(instance: unknown) {
    this.#core = wrap(instance);
  }

  get hasFailed(): boolean {
    return this.#failure !== undefined;
  }

  /** Like {@link call}, but a refused value becomes a `RangeError` that starts with `prefix`. */
  checkRange<T>(use: (core: C) => T, prefix = ""): T {
    try {
      return this.call(use);
    } catch (error) {
      throw error instanceof Refusal ? new RangeError(prefix + error.message) : error;
    }
  }

  /** Makes one call into the core. `use` must do nothing else, since whatever it throws counts as a trap. */
  call<T>(use: (core: C) => T): T {
    if (this.#failure) throw this.#failure;
    try {
      return use(this.#core);
    } catch (thrown) {
      if (typeof thrown === "string") throw new Refusal(thrown);
      if (isObject(thrown) && typeof thrown.kind === "string") {
        throw new StoreError(thrown.kind as StoreErrorKind, String(thrown.message));
      }
      throw this.#fail(thrown);
    }
  }

  /** Gives a resource's memory back, unless it has gone with the instance. */
  free(resource: Resource): void {
    try {
      this.call(() => resource.free());
    } catch {
      // The watchers have been told, and the caller is done with the instance.
    }
  }

  /** Calls `watcher` at once if the instance traps, whoever was calling it. Returns how to stop watching. */
  watch(watcher: (failure: EngineFailure) => void): () => void {
    this.#watchers.add(watcher);
    return () => this.#watchers.delete(watcher);
  }

  #fail(cause: unknown): EngineFailure {
    const failure = new EngineFailure(`the WASM engine failed: ${explain(cause)}`, { cause });
    this.#failure = failure;
    for (const watcher of [...this.#watchers]) watcher(failure);
    return failure;
  }
}
