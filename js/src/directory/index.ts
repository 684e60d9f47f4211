/** Finding a key's holder in a process that holds none. This folder may use `store` and the layers below that. */

import { checkLogger, checkOptions, checkSignal, checkText, explain } from "../base/arguments.js";
import { type Buckets, countOf } from "../base/buckets.js";
import { StoreError } from "../base/errors.js";
import type { Holder } from "../base/holder.js";
import { type Logger, openingLogger } from "../base/log.js";
import { throwIfAborted } from "../base/platform.js";
import { deferred, now, sleep } from "../base/time.js";
import { engine } from "../engine/index.js";
import { EngineFailure } from "../engine/instance.js";
import type { DirectoryMachine, DirectoryReport, Request } from "../engine/messages.js";
import { checkStore, route, workerRowsOf } from "../store/requests.js";
import { runRounds } from "../store/rounds.js";
import type { Store } from "../store/types.js";
import { Opener } from "./opener.js";

/** How a {@link directory} is set up. */
export interface DirectoryOptions {
  /** Aborting it closes the directory. Before that is ready, it rejects with the signal's reason. */
  readonly signal?: AbortSignal | undefined;
  /** Is told what the directory waits for. By default that goes to `console.warn`. */
  readonly logger?: Logger | undefined;
}

/** A cached copy of who holds what. */
export interface Directory {
  /** Who holds `key`, as last seen. It makes no request. It is a hint, so the receiver must check its own hold. */
  holderOf(key: string): Holder | undefined;
  /** The same for the bucket of `text`. It throws a `StoreError` if the fleet has another number of buckets. */
  holderIn(buckets: Buckets, text: string): Holder | undefined;
  /** Stops following the store, so that the process can exit. After that it knows no holder. */
  close(): Promise<void>;
}

const RESTART_MS = 1000;

/**
 * Reads who holds what on `store`, and follows the changes until it is closed. It never writes or creates anything.
 *
 * It resolves after its first scan, and waits for a table that is missing or out of reach. It rejects with a
 * `StoreError` if the store refuses that scan, as for a missing permission.
 *
 * @example
 * const tenants = await directory(store);
 * const address = tenants.holderOf("tenant-a")?.address;
 */
export async function directory(store: Store, options: DirectoryOptions = {}): Promise<Directory> {
  checkStore(store);
  store.checkScope?.();
  checkOptions("the options", options, ["signal", "logger"]);
  checkLogger(options.logger);
  throwIfAborted(checkSignal(options.signal));
  const [workers, logger, opener] = [workerRowsOf(store), openingLogger(options.logger), new Opener()];
  const [closing, ready] = [new AbortController(), deferred<void>()];
  const { signal } = closing;
  options.signal?.addEventListener("abort", () => closing.abort(options.signal?.reason), { signal });
  let lookUp: ((ask: (machine: DirectoryMachine) => Holder | null) => Holder | null) | undefined;

  const send = (request: Request, signal: AbortSignal) => opener.carryOut(...route(store, workers, request), signal);
  const report = async (news: DirectoryReport): Promise<void> => {
    if (news === "ready") ready.resolve();
    else logger.warn(news.warning);
  };

  /** Starts again whenever the engine fails. */
  async function follow(): Promise<void> {
    for (; ; await sleep(RESTART_MS, signal)) {
      const instance = engine();
      const machine = instance.call((core) => core.start("directory", {}));
      lookUp = (ask) => (signal.aborted || instance.hasFailed ? null : instance.call(() => ask(machine)));
      try {
        await runRounds(instance, machine, {
          send,
          report,
          signal,
          toError: ({ kind, message }) => new StoreError(kind, message),
        });
      } catch (error) {
        if (!(error instanceof EngineFailure)) throw error;
        logger.warn(`the directory starts again: ${explain(error)}`);
      }
    }
  }

  const closed = follow().catch(async (error) => {
    closing.abort();
    await opener.close();
    ready.reject(error);
  });
  await ready.promise;
  return {
    holderOf: (key) => {
      checkText("the key", key);
      return lookUp?.((machine) => machine.holderOf(now(), key)) ?? undefined;
    },
    holderIn: (buckets, text) => {
      const count = countOf(buckets);
      checkText("the text", text);
      return lookUp?.((machine) => machine.holderIn(now(), count, text)) ?? undefined;
    },
    close: () => {
      closing.abort();
      return closed;
    },
  };
}
