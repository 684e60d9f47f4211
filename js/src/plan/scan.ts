/** Reading all that a plan needs. */

import { StoreError } from "../base/errors.js";
import { openingLogger } from "../base/log.js";
import type { Failure } from "../engine/messages.js";
import { checkStore, readPage, withOpenStore, workerRowsOf } from "../store/requests.js";
import type { CallOptions, Page, Store } from "../store/types.js";
import { core } from "./engine.js";

/**
 * Reads a store's rows and those of its workers, for the `rows` of a plan. It creates a table that is missing.
 *
 * @throws {StoreError} If the store fails. It tries once.
 */
export async function scan(store: Store, { signal }: CallOptions = {}): Promise<Page[]> {
  checkStore(store);
  store.checkScope?.();
  const [workers, logger] = [workerRowsOf(store), openingLogger()];
  const pages = await withOpenStore(store, signal, () => read(store, signal), { logger });
  try {
    if (workers) pages.push(...(await withOpenStore(workers, signal, () => read(workers, signal), { create: false })));
  } catch (error) {
    // A fleet without heartbeats has no such table, and may have no right to one.
    if (!(error instanceof StoreError && ["missingTable", "denied"].includes(error.kind))) throw error;
  }
  return pages;
}

async function read(store: Store, signal: AbortSignal | undefined): Promise<Page[]> {
  const pages: Page[] = [];
  let after: string | undefined;
  do {
    const page = await store.scan(after, { signal });
    pages.push(page);
    after = "rows" in page ? (page.next ?? undefined) : following(page);
  } while (after !== undefined);
  return pages;
}

function following(page: Page): string | undefined {
  try {
    return core().nextPage(readPage(page)) ?? undefined;
  } catch (thrown) {
    throw thrown instanceof Error ? thrown : new StoreError((thrown as Failure).kind, (thrown as Failure).message);
  }
}
