/** Carrying out the core's requests on a store. */

import { explain, isBytes, isObject, show, wrongType } from "../base/arguments.js";
import { StoreError, type StoreErrorKind } from "../base/errors.js";
import { throwIfAborted } from "../base/platform.js";
import { unlessAborted } from "../base/time.js";
import type { Outcome as CoreOutcome, Failure, Listed, Page, Reply, Request } from "../engine/messages.js";
import type { CallOptions, OpenOptions, Outcome, Store } from "./types.js";

const KINDS: readonly StoreErrorKind[] = ["unavailable", "throttled", "denied", "missingTable", "invalid"];

/** The method by which leasekit's DynamoDB store, and no other, carries out a `direct` request. */
export const DIRECT = Symbol("direct");

/** Marks a call by a machine that renews. It must hear of a throttle at once, and paces its own retries. */
export const ONCE = Symbol("once");

export interface RenewalOptions extends CallOptions {
  readonly [ONCE]?: boolean;
}

interface DirectCalls {
  [DIRECT]?(request: Request, signal: AbortSignal): Promise<Reply>;
}

export function checkStore(store: unknown, name = "the store"): void {
  if (!isObject(store) || ["scan", "get", "write"].some((method) => typeof store[method] !== "function")) {
    throw wrongType(name, store, "memory(), sqlite(…), dynamodb(…) or an object with scan, get and write");
  }
}

/** The store's table of worker rows, if it has one. */
export function workerRowsOf(store: Store): Store | undefined {
  if (typeof store.workerRows !== "function") return undefined;
  const workers = store.workerRows();
  checkStore(workers, "what the store's workerRows gave");
  return workers;
}

/** The table that a request is for, and the request as that table takes it. */
export function route(store: Store, workers: Store | undefined, request: Request): [Store, Request] {
  return "workers" in request && workers ? [workers, request.workers] : [store, request];
}

/** Runs `work` between the store's `open` and `close`. If `signal` aborts first, rejects with its reason. */
export async function withOpenStore<T>(
  store: Pick<Store, "open" | "close">,
  signal: AbortSignal | undefined,
  work: () => Promise<T>,
  options: OpenOptions = {},
): Promise<T> {
  throwIfAborted(signal);
  const opening = (async () => store.open?.({ ...options, signal: signal ?? new AbortController().signal }))();
  try {
    await unlessAborted(opening, signal);
  } catch (error) {
    // An `open` that ignores its signal can still succeed, and is then owed a `close`.
    opening.then(() => store.close?.()).catch(() => {});
    throw error instanceof StoreError || error === signal?.reason
      ? error
      : new StoreError("unavailable", `the store could not be opened: ${explain(error)}`, { cause: error });
  }
  try {
    return await work();
  } finally {
    await store.close?.();
  }
}

/** Makes one call. It never rejects, and whatever the store does, the reply is one that the core can read. */
export async function carryOut(store: Store, request: Request, signal: AbortSignal, once = false): Promise<Reply> {
  const options: RenewalOptions = once ? { signal, [ONCE]: true } : { signal };
  try {
    if ("scan" in request) return { page: readPage(await store.scan(request.scan.after ?? undefined, options)) };
    if ("list" in request) return { listed: readListed(await store.list?.(request.list, options)) };
    if ("direct" in request) return (await (store as DirectCalls)[DIRECT]?.(request, signal)) ?? "missing";
    if ("workers" in request) throw new StoreError("invalid", "this store has no worker rows");
    if ("get" in request) {
      const row = optionalText("get", await store.get(request.get.key, options));
      return row === null ? "missing" : { found: row };
    }
    return readWritten(await store.write(request.write, options));
  } catch (error) {
    return { failed: asFailure(error) };
  }
}

export function asFailure(error: unknown): Failure {
  const kind = error instanceof StoreError && KINDS.includes(error.kind) ? error.kind : "unavailable";
  return { kind, message: explain(error) };
}

export function readWritten(outcome: unknown): { written: CoreOutcome } {
  if (!isObject(outcome) || typeof outcome.applied !== "boolean") throw malformed("write", outcome, "{ applied, row }");
  const row = optionalText("write's row", outcome.row);
  return { written: outcome.applied ? { applied: row } : { rejected: row } };
}

export function readOutcome(outcome: CoreOutcome): Outcome {
  return "applied" in outcome
    ? { applied: true, row: outcome.applied ?? undefined }
    : { applied: false, row: outcome.rejected ?? undefined };
}

export function readPage(page: unknown): Page {
  if (isObject(page) && isBytes(page.dynamodb)) return { dynamodb: page.dynamodb };
  const rows: unknown[] | undefined = isObject(page) && Array.isArray(page.rows) ? [...page.rows] : undefined;
  if (!isObject(page) || !rows?.every((row) => typeof row === "string")) {
    throw malformed("scan", page, "{ rows, next }, where each row is a string");
  }
  return { rows: { rows, next: optionalText("scan's next", page.next) } };
}

function readListed(listed: unknown): Listed {
  const { rows = [], count = 0, next, timeMs = null } = isObject(listed) ? listed : { rows: null };
  const isWhole = (number: unknown): number is number => Number.isSafeInteger(number) && (number as number) >= 0;
  const hasRows = Array.isArray(rows) && rows.every((row) => typeof row === "string");
  if (!hasRows || !isWhole(count) || !(timeMs === null || isWhole(timeMs))) {
    throw malformed("list", listed, "{ rows } or { count }, where each row is a string and each number is whole");
  }
  return { rows, count, next: optionalText("list's next", next), timeMs };
}

function optionalText(what: string, value: unknown): string | null {
  if (value === undefined || value === null) return null;
  if (typeof value !== "string") throw malformed(what, value, "a string, or undefined");
  return value;
}

function malformed(what: string, value: unknown, wanted: string): StoreError {
  return new StoreError("invalid", `the store's ${what} gave ${show(value)}; it must give ${wanted}`);
}
