/** Keys that sleep until they are woken or due. This folder may use `share`, `wake` and the layers below those. */

import type { Store } from "../store/types.js";
import { registry, type Waker, waker } from "../wake/waker.js";
import { engine } from "./engine.js";
import { type RunDueOptions, type RunHandler, type RunOptions, type Tally, work } from "./worker.js";

export type { Transaction } from "../base/transactions.js";
export type { Why, WhyReason } from "../base/why.js";
export type { Entry, Finding, Group, KeyInfo, LastRun, SchedulerStatus } from "../wake/reports.js";
export type { Keys, WakeItem, Waker } from "../wake/waker.js";
export type { When } from "../wake/when.js";
export { init } from "./engine.js";
export type { Run } from "./run.js";
export { type NextTimesOptions, nextTimes } from "./times.js";
export type { RunDueOptions, RunHandler, RunOptions, Tally } from "./worker.js";

/** Wakes, schedules and runs keys. */
export interface Scheduler extends Waker {
  /** Runs `handler` for each key that is due, until `options.signal` aborts. A store that is away is waited for. */
  run(options: RunOptions, handler: RunHandler): Promise<void>;
  /** The same until nothing is due, and for at most `options.forMs`. It is for Lambda, edge functions and tests. */
  runDue(options: RunDueOptions, handler: RunHandler): Promise<Tally>;
}

const find = registry<Scheduler>(engine, (rows) => ({
  ...waker(rows),
  run: async (options, handler) => void (await work(rows, options, handler, false)),
  runDue: (options, handler) => work(rows, options, handler, true),
}));

/**
 * The scheduler with this name on `store`. All processes that give both alike share its keys.
 *
 * @param name 1 to 64 ASCII letters, digits, `_`, `.` and `-`.
 * @example
 * const syncs = scheduler(store, "sync");
 * await syncs.schedule("acct-7", { every: "15m" });
 * await syncs.run({ signal }, (run) => sync(run.key, run.cursor, run.signal));
 */
export function scheduler(store: Store, name: string): Scheduler {
  return find(store, name);
}
