/** Waking and scheduling keys, for code that runs none. This folder may use `store` and the layers below that. */

import type { Store } from "../store/types.js";
import { engine } from "./engine.js";
import { registry, type Waker, waker } from "./waker.js";

export type { Transaction } from "../base/transactions.js";
export type { Why, WhyReason } from "../base/why.js";
export { init } from "./engine.js";
export type { Entry, Finding, Group, KeyInfo, LastRun, SchedulerStatus } from "./reports.js";
export type { Keys, WakeItem, Waker } from "./waker.js";
export type { When } from "./when.js";

const find = registry(engine, waker);

/**
 * The scheduler of `leasekit/scheduler` without `run` and `runDue`, which makes it far smaller.
 *
 * @example
 * await scheduler(store, "sync").wake("acct-7");
 */
export function scheduler(store: Store, name: string): Waker {
  return find(store, name);
}
