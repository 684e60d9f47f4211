/**
 * Inspects, repairs and steers a fleet through its table, whether leasekit or Java KCL wrote it. It is safe on a running fleet.
 *
 * No operation creates a table, and none writes without `execute`. Each rejects with a `TypeError` or `RangeError` for
 * a wrong argument, a `StoreError` if the table cannot be read, and {@link Refused} if it does not allow the change.
 */

import {
  checkFlag,
  checkFunction,
  checkOptions,
  checkSignal,
  checkText,
  checkWholeNumber,
  isDate,
  wrongType,
} from "../base/arguments.js";
import { type Buckets, countOf } from "../base/buckets.js";
import type { Holder } from "../base/holder.js";
import type { Why } from "../base/why.js";
import type * as core from "../engine/messages.js";
import { checkStore } from "../store/requests.js";
import type { Row, Store } from "../store/types.js";
import { judge, type Listeners, run } from "./engine.js";
import type { Changes, Diagnosis, Status } from "./reports.js";

export type { Problem } from "../base/log.js";
export type { Why, WhyReason } from "../base/why.js";
export { init, Refused } from "./engine.js";
export type * from "./reports.js";
export type { Holder };

/** What every operation takes. */
export interface OperateOptions {
  /** The least time that a row must stand still to expire. By default it is the row's own, or 10,000 for KCL's rows. */
  readonly leaseDurationMs?: number | undefined;
  /** Aborting it ends the operation early, after handoffs are taken back. What was changed is still reported. */
  readonly signal?: AbortSignal | undefined;
  /** Gets what is being waited for, in words. */
  readonly onProgress?: ((message: string) => unknown) | undefined;
}

/** How to {@link watch}. */
export interface WatchOptions extends OperateOptions {
  /** How often to scan; every 0.2 lease durations by default. */
  readonly intervalMs?: number | undefined;
}

/** How the {@link doctor} looks. */
export interface DoctorOptions extends OperateOptions {
  /** The least time to watch; one lease duration by default. */
  readonly windowMs?: number | undefined;
  /** Whether a checkpoint that stands still for the whole window is an error, and not a note. */
  readonly expectProgress?: boolean | undefined;
}

/** What every operation that can write takes. */
export interface ChangeOptions extends OperateOptions {
  /** Whether to write. Without it, the operation only says what it would change. */
  readonly execute?: boolean | undefined;
  /** How long one lease may take to be handed over; ten lease durations by default, and at least 30,000. */
  readonly timeoutMs?: number | undefined;
}

/** Where a rewind goes. `latest` and a time are for Kinesis shards, on which a `checkpoint` is a position. */
export type Target = "oldest" | "latest" | Date | { readonly checkpoint: string };

/** What to {@link rewind}: one `key`, or `all`. */
export type RewindOptions = ChangeOptions & {
  /** Where to. */
  readonly to: Target;
  /** Whether to leave out the records from before a reshard, instead of reopening the parents. */
  readonly withoutParents?: boolean | undefined;
  /** Gets more of the undo record before each write, and is awaited. If it throws, that write is not made. */
  readonly saveUndo?: ((lines: string) => unknown) | undefined;
} & ({ readonly key: string } | { readonly all: true });

/** What to {@link evict}: one `key`, lock or election, or every hold and turn of the `worker` with this id or name. */
export type EvictOptions = ChangeOptions & ({ readonly key: string } | { readonly worker: string });

/** Whom to {@link drain} or {@link undrain}. */
export interface WorkerOptions extends ChangeOptions {
  /** The worker with this id, or all workers with this name. */
  readonly worker: string;
}

/** What to {@link pause} or {@link resume}. */
export interface KeyOptions extends ChangeOptions {
  /** The lease. */
  readonly key: string;
}

/** What to {@link remove}. */
export interface RemoveOptions extends ChangeOptions {
  /** The lease. It must have a row. */
  readonly key?: string | undefined;
  /** Or many leases. Those without a row are left as they are. */
  readonly keys?: readonly string[] | ReadonlySet<string> | undefined;
  /** Gets the undo record before the row is deleted, and is awaited. If it throws, the row stays. */
  readonly saveUndo?: ((lines: string) => unknown) | undefined;
}

/** What to {@link move}. */
export interface MoveOptions extends KeyOptions {
  /** The worker's id, or its name if only one has that. */
  readonly to: string;
}

/** How to {@link rebucket}. */
export interface RebucketOptions extends ChangeOptions {
  /** The new number of buckets. */
  readonly buckets: number;
}

const COMMON = ["leaseDurationMs", "signal", "onProgress"];
const CHANGING = [...COMMON, "execute", "timeoutMs"];

/**
 * Who holds what, once every holder has been seen to renew or to expire. That takes up to a lease duration.
 * Given the rows of one scan instead of a store, it answers at once, and nothing is expired.
 */
export async function status(source: Store | readonly Row[], options: OperateOptions = {}): Promise<Status> {
  const given = checkOptions("the options", options, COMMON);
  return Array.isArray(source) ? judge(checkRows(source), false) : start(source as Store, "status", given);
}

/** Calls `view` after every scan, until `options.signal` aborts. Store failures after the first scan are waited out. */
export async function watch(store: Store, options: WatchOptions, view: (status: Status) => unknown): Promise<void> {
  checkFunction("the view", view);
  await start(store, "watch", { ...checkOptions("the options", options, [...COMMON, "intervalMs"]), onFrame: view });
}

/** What is wrong. It watches a store for a lease duration, and for up to four if a handoff is under way. */
export async function doctor(source: Store | readonly Row[], options: DoctorOptions = {}): Promise<Diagnosis> {
  const given = checkOptions("the options", options, [...COMMON, "windowMs", "expectProgress"]);
  return Array.isArray(source) ? judge(checkRows(source), true) : start(source as Store, "doctor", given);
}

/**
 * Moves checkpoints. A finished lease is reopened, and its descendants start again after it. Check `complete`.
 *
 * @example
 * const { complete, undo: record } = await rewind(store, { key: "a", to: { checkpoint: "page-17" }, execute: true });
 */
export async function rewind(store: Store, options: RewindOptions): Promise<Changes> {
  const known = [...CHANGING, "key", "all", "to", "withoutParents", "saveUndo"];
  const { key, all, to, ...given } = checkOptions("the options", options, known);
  if ((key !== undefined) === checkFlag("all", all, false)) throw new TypeError("give either key, or all: true");
  return start(store, { rewind: { key: all ? null : checkText("key", key), to: readTarget(to) } }, given);
}

/** Restores the checkpoints in a rewind's undo record, on the rows of which that was the last rewind, or a removed row. */
export async function undo(store: Store, record: string, options: ChangeOptions = {}): Promise<Changes> {
  const job = { undo: { record: checkText("the undo record", record) } };
  return start(store, job, checkOptions("the options", options, CHANGING));
}

/** Ends holds, by handoff. The fleet then takes the leases again. Check `complete`. */
export async function evict(store: Store, options: EvictOptions): Promise<Changes> {
  const { key, worker, ...given } = checkOptions("the options", options, [...CHANGING, "key", "worker"]);
  if ((key === undefined) === (worker === undefined)) throw new TypeError("give either key or worker");
  if (key === undefined) return start(store, { evictWorker: { worker: checkText("worker", worker) } }, given);
  return start(store, { evict: { key: checkText("key", key) } }, given);
}

/** Fences the workers whose heartbeats have stopped, and frees their leases for workers that have none. */
export async function rescue(store: Store, options: ChangeOptions = {}): Promise<Changes> {
  return start(store, "rescue", checkOptions("the options", options, CHANGING));
}

/** Makes a worker hand every lease over and stay up. It waits for that. Check `complete`. */
export async function drain(store: Store, options: WorkerOptions): Promise<Changes> {
  const { worker, ...given } = checkOptions("the options", options, [...CHANGING, "worker"]);
  return start(store, { drain: { worker: checkText("worker", worker) } }, given);
}

/** Lets a drained worker take its share again. */
export async function undrain(store: Store, options: WorkerOptions): Promise<Changes> {
  const { worker, ...given } = checkOptions("the options", options, [...CHANGING, "worker"]);
  return start(store, { undrain: { worker: checkText("worker", worker) } }, given);
}

/** Winds a key's holder up. The checkpoint stays, and nobody takes the key until it is resumed. */
export async function pause(store: Store, options: KeyOptions): Promise<Changes> {
  const { key, ...given } = checkOptions("the options", options, [...CHANGING, "key"]);
  return start(store, { pause: { key: checkText("key", key) } }, given);
}

/** Lets the work on a paused key go on, or ends its back-off. */
export async function resume(store: Store, options: KeyOptions): Promise<Changes> {
  const { key, ...given } = checkOptions("the options", options, [...CHANGING, "key"]);
  return start(store, { resume: { key: checkText("key", key) } }, given);
}

/** Winds each key's holder up, and deletes the row. A note warns if a worker still lists the key. */
export async function remove(store: Store, options: RemoveOptions): Promise<Changes> {
  const { key, keys, ...given } = checkOptions("the options", options, [...CHANGING, "key", "keys", "saveUndo"]);
  if (keys === undefined) return start(store, { remove: { key: checkText("key", key) } }, given);
  if (key !== undefined || !(Array.isArray(keys) || keys instanceof Set))
    throw new TypeError("give either key, or an array as keys");
  return start(
    store,
    { removeMany: { keys: Array.from(keys, (it, index) => checkText(`keys[${index}]`, it)) } },
    given,
  );
}

/** Gives a key to a worker, by handoff. Balancing then leaves it there. */
export async function move(store: Store, options: MoveOptions): Promise<Changes> {
  const { key, to, ...given } = checkOptions("the options", options, [...CHANGING, "key", "to"]);
  return start(store, { move: { key: checkText("key", key), to: checkText("to", to) } }, given);
}

/** Why `key` has not run, and what to do. It reads no other key but its parents, and watches for up to 1.2 lease durations. */
export async function why(store: Store, key: string, options: OperateOptions = {}): Promise<Why> {
  return start(store, { why: { key: checkText("the key", key) } }, checkOptions("the options", options, COMMON));
}

/** Who holds `key`, from two reads. To ask often, use `directory` from `leasekit`. */
export async function holder(store: Store, key: string, options: OperateOptions = {}): Promise<Holder | undefined> {
  const job = { holder: { key: checkText("the key", key) } };
  return (await start<Holder | null>(store, job, checkOptions("the options", options, COMMON))) ?? undefined;
}

/** The same for the bucket of `text`. It refuses a number of buckets that is not the fleet's. */
export async function holderIn(
  store: Store,
  buckets: Buckets,
  text: string,
  options: OperateOptions = {},
): Promise<Holder | undefined> {
  const job = { holderIn: { buckets: countOf(buckets), text: checkText("the text", text) } };
  return (await start<Holder | null>(store, job, checkOptions("the options", options, COMMON))) ?? undefined;
}

/** Changes the number of buckets of a fleet that is stopped. */
export async function rebucket(store: Store, options: RebucketOptions): Promise<Changes> {
  const { buckets, ...given } = checkOptions("the options", options, [...CHANGING, "buckets"]);
  return start(store, { rebucket: { buckets: checkWholeNumber("buckets", buckets, "a whole number") } }, given);
}

function checkRows(rows: readonly unknown[]): Row[] {
  return Array.from(rows, (row, index) => checkText(`rows[${index}]`, row));
}

function readTarget(to: unknown): core.Target {
  if (to === "oldest" || to === "latest") return to;
  if (isDate(to)) return { time: checkWholeNumber("to", to.getTime(), "a valid date after 1970") };
  if (typeof to !== "object") throw wrongType("to", to, '"oldest", "latest", a Date or { checkpoint }');
  return { checkpoint: checkText("to.checkpoint", checkOptions("to", to, ["checkpoint"]).checkpoint) };
}

function start<T>(store: Store, job: core.Job, options: Record<string, unknown>): Promise<T> {
  checkStore(store);
  const { signal, onProgress, saveUndo, onFrame, ...rest } = options;
  checkSignal(signal);
  for (const [name, value] of Object.entries({ onProgress, saveUndo })) {
    if (value !== undefined) checkFunction(name, value);
  }
  const settings = Object.entries(rest).filter(([, value]) => value !== undefined);
  for (const [name, value] of settings) {
    if (name.endsWith("Ms")) checkWholeNumber(name, value, "a whole number of milliseconds");
    else if (typeof value !== "boolean") throw wrongType(name, value, "true or false");
  }
  return run(store, job, Object.fromEntries(settings), { signal, onProgress, saveUndo, onFrame } as Listeners);
}
