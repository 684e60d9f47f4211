import { checkFunction } from "../arguments.js";
import { EngineFailure } from "../engine/index.js";
import { Reporter } from "../host/events.js";
import { checkStore, withOpenStore } from "../host/requests.js";
import { now, sleep } from "../host/time.js";
import type { Store } from "../store/types.js";
import { feedOf } from "./monitor.js";
import { readOptions, type ShareOptions } from "./options.js";
import { type Ending, type Handler, type Job, Worker } from "./worker.js";

const FIRST_RESTART_MS = 50;
const LONGEST_RESTART_MS = 10_000;

/**
 * Joins the fleet on `store`, and runs `handler` once for each key that this worker comes to hold.
 *
 * It resolves after a clean stop: when `options.signal` aborts, or when every key of a fixed list is finished.
 * It rejects with a `TypeError` or `RangeError` for a wrong option, and with a `StoreError` if the store is unusable
 * from the start. Later failures of the store are waited out.
 *
 * @example
 * await share(memory(), { keys: ["a", "b"] }, async (lease) => {
 *   await copy(lease.key, { after: lease.cursor, signal: lease.signal });
 *   await lease.finish();
 * });
 */
export async function share(store: Store, options: ShareOptions, handler: Handler): Promise<void> {
  checkStore(store);
  const settings = readOptions(options);
  checkFunction("the handler", handler);
  const { keys, signal, onEvent, logger } = options;
  const job: Job = { store, settings, keys, handler, reporter: new Reporter(onEvent, logger), running: new Set() };
  job.feed = feedOf(options.monitor);
  try {
    await withOpenStore(store, signal, () => keepWorking(job, signal));
  } catch (error) {
    if (!signal?.aborted || error !== signal.reason) throw error;
  }
}

/** Replaces the worker whenever its engine fails, more slowly if that keeps happening. */
export async function keepWorking(job: Job, signal: AbortSignal | undefined): Promise<void> {
  for (let delay = FIRST_RESTART_MS; !signal?.aborted; delay = Math.min(delay * 2, LONGEST_RESTART_MS)) {
    const startedAt = now().monotonic;
    const { type, error } = await work(job, signal);
    if (type === "stopped" && !error) return;
    if (!(error instanceof EngineFailure)) throw error;
    if (now().monotonic - startedAt > LONGEST_RESTART_MS) delay = FIRST_RESTART_MS;
    await sleep(delay, signal);
  }
}

function work(job: Job, signal: AbortSignal | undefined): Promise<Ending> {
  return new Promise<Ending>((resolve) => {
    const stop = (): void => worker.stop();
    const worker = new Worker(job, (ending) => {
      signal?.removeEventListener("abort", stop);
      resolve(ending);
    });
    signal?.addEventListener("abort", stop, { once: true });
    worker.start();
  }).catch((error) => ({ type: "failed", error }));
}
