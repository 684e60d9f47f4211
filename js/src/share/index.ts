/** The worker, and sharing keys with it. This folder may use `store` and the layers below that. */

import { checkFunction, explain } from "../base/arguments.js";
import { checkStore } from "../store/requests.js";
import type { Store } from "../store/types.js";
import type { Hold } from "./hold.js";
import { readListing, readOptions, type ShareOptions } from "./options.js";
import { run } from "./run.js";
import type { Worker } from "./worker.js";

/** Works on one key until `hold.signal` aborts. Returning releases the lease; throwing releases it with back-off. */
export type Handler = (hold: Hold) => unknown;

/**
 * Joins the fleet on `store`, and runs `handler` once for each key that this worker comes to hold.
 *
 * It resolves after a clean stop: when `options.signal` aborts, or when every key of a fixed list is finished.
 * It rejects with a `TypeError` or `RangeError` for a wrong option, and with a `StoreError` if the store is set up
 * wrongly or its table is gone. A store that is only away is waited for. With `maxAttempts` it can reject
 * with `GaveUp`.
 *
 * @example
 * await share(memory(), { keys: ["a", "b"] }, async (hold) => {
 *   await copy(hold.key, { after: hold.cursor, signal: hold.signal });
 *   await hold.finish();
 * });
 */
export async function share(store: Store, options: ShareOptions, handler: Handler): Promise<void> {
  checkStore(store);
  const settings = readOptions(options, store);
  checkFunction("the handler", handler);
  const { keys } = options;
  await run(store, settings, options, (action, worker) => {
    const held = action.type === "start" && worker.holds.get(action.hold);
    if (held) worker.handle(held, () => handler(held.lease));
    if (action.type === "listKeys" && typeof keys === "function") list(action.id, keys, worker);
  });
}

function list(id: number, keys: (options: { signal: AbortSignal }) => unknown, worker: Worker): void {
  worker.driver.listen(id, (reply) => {
    const controller = new AbortController();
    Promise.resolve({ signal: controller.signal })
      .then(keys)
      .then((list) => {
        const listing = readListing(list);
        worker.job.reporter.reportSkipped(listing.faults);
        reply({ listed: { id, keys: listing.keys } }, true);
      })
      .catch((error) => {
        worker.thrown = { error };
        reply({ listingFailed: { id, message: explain(error) } }, true);
        worker.thrown = undefined;
      });
    return () => controller.abort();
  });
}
