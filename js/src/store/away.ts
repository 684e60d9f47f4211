/** Waiting for a store that is away when it is opened. */

import { StoreError } from "../base/errors.js";
import { LONGEST_TIMER_MS, now, sleep, unlessAborted } from "../base/time.js";
import type { Engine } from "../engine/instance.js";
import type { AwayModule } from "../engine/messages.js";
import type { OpenOptions, Store } from "./types.js";

/**
 * The same store, whose `open` goes on trying for `waitMs`, or without that until its signal aborts.
 * With 0 it tries once. `cutsShort` says whether a try that is under way ends with the wait.
 */
export function patient(
  engine: () => Engine<AwayModule>,
  store: Pick<Store, "open" | "close">,
  waitMs?: number,
  cutsShort = true,
): Pick<Store, "open" | "close"> {
  const deadline = waitMs === undefined ? undefined : now().monotonic + waitMs;
  return {
    async open(options = {}) {
      for (let failures = 1; ; failures++) {
        try {
          if (!waitMs || deadline === undefined || !cutsShort) return await store.open?.(options);
          return await openBy(engine(), deadline, store, options);
        } catch (error) {
          if (!(error instanceof StoreError) || options.signal?.aborted) throw error;
          const leftMs = deadline === undefined ? undefined : Math.max(0, deadline - now().monotonic);
          const failure = { kind: error.kind, message: error.message };
          const next = engine().call((core) => core.reopening(failure, failures, leftMs));
          if (!next) throw error;
          if (next.warning) options.logger?.warn(next.warning);
          await sleep(next.pauseMs, options.signal);
        }
      }
    },
    close: async () => store.close?.(),
  };
}

async function openBy(
  engine: Engine<AwayModule>,
  deadline: number,
  store: Pick<Store, "open" | "close">,
  options: OpenOptions,
): Promise<void> {
  const [leastMs, late] = engine.call((core) => core.openingLimit());
  const limit = new AbortController();
  const limitMs = Math.min(Math.max(deadline - now().monotonic, leastMs), LONGEST_TIMER_MS);
  const timer = setTimeout(() => limit.abort(new StoreError(late.kind, late.message)), limitMs);
  const abort = (): void => limit.abort(options.signal?.reason);
  options.signal?.addEventListener("abort", abort);
  const opening = (async () => store.open?.({ ...options, signal: limit.signal }))();
  try {
    await unlessAborted(opening, limit.signal);
  } catch (error) {
    // An `open` that ignores its signal can still succeed, and is then owed a `close`.
    opening.then(() => store.close?.()).catch(() => {});
    throw error;
  } finally {
    clearTimeout(timer);
    options.signal?.removeEventListener("abort", abort);
  }
}
