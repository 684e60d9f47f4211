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
  /** A scheduler's run has lasted for its `timeoutMs`, or a handler has been silent for its `progressTimeoutMs`. This counts as its failure. */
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

// `leasekit/plan` is a bundle with its own copies of these, and `instanceof` must know both.
for (const [name, type] of Object.entries({ LeaseLost, CheckpointRefused, StoreError })) {
  const mark = Symbol.for(`leasekit.${name}`);
  Object.defineProperty(type.prototype, mark, { value: true });
  Object.defineProperty(type, Symbol.hasInstance, {
    value(this: typeof type, it: unknown): boolean {
      return isObject(it) && (this === type ? mark in it : Object.prototype.isPrototypeOf.call(this.prototype, it));
    },
  });
}

/** Whether `error` only passes on a wind-up or a loss, as `fetch`, the AWS SDK and a hold's own methods do. */
export function isAbort(error: unknown): boolean {
  const causes = [error, isObject(error) ? error.cause : undefined];
  return causes.some(
    (it) => it instanceof WindUp || it instanceof LeaseLost || (isObject(it) && it.name === "AbortError"),
  );
}

/** Throw it from a handler to say when its key may run again, as for a 429. That time replaces the back-off, for the whole fleet. */
export class RetryAfter extends Error {
  override readonly name = "RetryAfter";
  /** When that is. */
  readonly at: Date;

  /** @param when A time, or the milliseconds until then. One that is not valid, as from a missing header, leaves the back-off. */
  constructor(when: Date | number, options?: { cause?: unknown }) {
    const at = new Date(typeof when === "number" ? Date.now() + when : when);
    super(`the key is to run again ${at.toJSON() ? `at ${at.toJSON()}` : "later"}`, options);
    this.at = at;
  }
}

/** Where libraries keep the error that they have wrapped. */
const WRAPPED = ["cause", "parent", "original", "driverError", "meta", "driverAdapterError", "errors", "error", "0"];

/** `error` and all that it wraps, the outermost first. */
export function causesOf(error: unknown): Record<string, unknown>[] {
  const causes = new Set([error].filter(isObject));
  for (const cause of causes) {
    for (const inner of WRAPPED.map((name) => cause[name]).filter(isObject)) if (causes.size < 32) causes.add(inner);
  }
  return [...causes];
}

/** The SQLSTATE of a statement that PostgreSQL has refused, or else the outermost code. */
export function codeOf(error: unknown): string {
  const codes = causesOf(error).flatMap((it) =>
    [it.originalCode, it.sqlState, it.code].filter((code) => typeof code === "string"),
  );
  // Prisma's own codes have the same form.
  return codes.find((code) => /^(?!P[1-9])[0-9A-Z]{5}$/.test(code)) ?? codes[0] ?? "";
}

/** Whether `error` says that a hold is over: a `LeaseLost`, or a `COMMIT` that was refused, however a library has wrapped it. */
export function isLeaseLost(error: unknown): boolean {
  return causesOf(error).some((it) => it instanceof LeaseLost) || /^LK00[1-3]$/.test(codeOf(error));
}

/** The milliseconds that a `RetryAfter` in `error` says to wait. */
export function retryDelayOf(error: unknown): { retryInMs?: number } {
  try {
    const delay = Number(causesOf(error).find((it) => it instanceof RetryAfter)?.at) - Date.now();
    return Number.isNaN(delay) ? {} : { retryInMs: Math.max(0, Math.ceil(delay)) };
  } catch {
    // What a handler throws can have getters that throw too.
    return {};
  }
}
