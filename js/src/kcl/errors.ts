import { StoreError } from "../base/errors.js";
import { engine } from "../engine/index.js";
import type { Engine } from "../engine/instance.js";
import type { MainModule } from "../engine/messages.js";

/** A lease manager or a lease taker failed. A write may or may not have been stored. */
export class LeasingError extends Error {
  override readonly name: string = "LeasingError";
}

/** The store is unreachable or failing, or refuses the credentials. */
export class DependencyError extends LeasingError {
  override readonly name = "DependencyError";
}

/** The table is missing or has the wrong shape, or the row is damaged. */
export class InvalidStateError extends LeasingError {
  override readonly name = "InvalidStateError";
}

/** The store is out of capacity. */
export class ProvisionedThroughputError extends LeasingError {
  override readonly name = "ProvisionedThroughputError";
}

const BY_KIND: Record<string, new (message: string) => Error> = {
  invalidState: InvalidStateError,
  provisionedThroughput: ProvisionedThroughputError,
  invalidArgument: RangeError,
};

/** Makes one call into the core, and gives each kind of failure its class. */
export function callCore<T>(use: (core: MainModule) => T, instance: Engine = engine()): T {
  try {
    return instance.checkRange(use);
  } catch (error) {
    // The engine makes a StoreError of every refusal that has a kind.
    throw error instanceof StoreError ? toError(error) : error;
  }
}

export function toError({ kind, message }: { kind: string; message: string }): Error {
  return new (BY_KIND[kind] ?? DependencyError)(message);
}
