import { isObject } from "./arguments.js";

/** Why a handler is asked to return. Later versions may add reasons. */
export type WindUpReason =
  /** Another worker has asked for the lease. */
  | "handoff"
  /** This worker is stopping. */
  | "stopping"
  /** The key is no longer listed, or a scheduler's key is being removed. */
  | "removed"
  /** This worker is draining, or its `maxLeases` was lowered, and no peer has asked for the lease. */
  | "shed"
  /** A scheduler's run has lasted for its `timeoutMs`. This counts as its failure. */
  | "timedOut"
  /** A scheduler's key is being paused or rewound. */
  | "paused";

/** Why a hold is over. Later versions may add reasons. */
export type EndReason =
  /** The handler returned. */
  | "released"
  /** The handler finished the lease. */
  | "finished"
  /** No renewal was confirmed in time. */
  | "expired"
  /** Someone else wrote the row. */
  | "taken"
  /** The row was deleted. */
  | "deleted"
  /** The row can no longer be read. */
  | "damaged"
  /** The handler did not return within the wind-up timeout. */
  | "windUpTimeout"
  /** The WASM engine failed, so every hold ended. */
  | "engineFailed"
  /** A transaction with a checkpoint did not commit, or was lost, and the handler went on. It counts as a failure. */
  | "outOfStep"
  /** A transaction repeated a checkpoint that had committed, so its effects might have happened twice. */
  | "repeated";

/** The sorts of {@link StoreError}. Later versions may add kinds. */
export type StoreErrorKind =
  /** The store is unreachable, slow or failing. */
  | "unavailable"
  /** The store is out of capacity. */
  | "throttled"
  /** Credentials or permissions are missing. */
  | "denied"
  /** The table does not exist. */
  | "missingTable"
  /** The table or the request has the wrong shape. */
  | "invalid";

/** A hold is over for good. Stop working on its key. */
export class LeaseLost extends Error {
  override readonly name = "LeaseLost";
  /** Why. */
  readonly reason: EndReason;

  constructor(reason: EndReason, message: string) {
    super(message);
    this.reason = reason;
  }
}

/** The reason of a hold's signal when the handler is asked to return. Checkpoints still work. */
export class WindUp extends Error {
  override readonly name = "WindUp";
  /** Why. */
  readonly reason: WindUpReason;

  constructor(reason: WindUpReason, message: string) {
    super(message);
    this.reason = reason;
  }
}

/** A checkpoint cannot be stored as it is, such as one that is too long. The hold goes on. */
export class CheckpointRefused extends Error {
  override readonly name = "CheckpointRefused";
}

/** Nothing is left to run but keys that have used up `maxAttempts`. */
export class GaveUp extends Error {
  override readonly name = "GaveUp";
  /** Those keys. */
  readonly keys: readonly string[];

  constructor(keys: readonly string[], message: string) {
    super(message);
    this.keys = keys;
  }
}

/** A store call failed. After a write it means "unknown", never "not applied". */
export class StoreError extends Error {
  override readonly name = "StoreError";
  /** What sort of failure it is. */
  readonly kind: StoreErrorKind;

  constructor(kind: StoreErrorKind, message: string, options?: { cause?: unknown }) {
    super(message, options);
    this.kind = kind;
  }
}

/** Whether `error` only passes on a wind-up or a loss, as `fetch`, the AWS SDK and a hold's own methods do. */
export function isAbort(error: unknown): boolean {
  const causes = [error, isObject(error) ? error.cause : undefined];
  return causes.some(
    (it) => it instanceof WindUp || it instanceof LeaseLost || (isObject(it) && it.name === "AbortError"),
  );
}
