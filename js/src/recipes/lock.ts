import { checkFunction, checkLimit, checkOptions } from "../base/arguments.js";
import type { CallOptions, Store } from "../store/types.js";
import type { Backend } from "./backend.js";
import { WaitTimedOut } from "./errors.js";
import { Handle } from "./handle.js";
import { DURATIONS, type LockOptions, readWait, type WaitOptions } from "./options.js";
import { createTurn, type Turn } from "./turn.js";

/**
 * A cluster lock. It is not reentrant, and callers on one handle are served in order.
 *
 * A wait rejects with `StoreError` if the back end refuses. It rides out outages, but without a limit it gives up on
 * one that has never answered this handle, after a minute at most by default.
 */
export interface Lock {
  /** The name that it was made with. */
  readonly name: string;
  /** Whether this handle holds the lock now. */
  readonly held: boolean;
  /** Waits for the lock. */
  acquire(options?: WaitOptions): Promise<Turn>;
  /**
   * Takes the lock unless someone has it. On a store, a holder that looks dead is first watched for one lease
   * duration. An earlier sighting by this handle, or `maxClockSkewMs`, saves that wait.
   */
  tryAcquire(options?: CallOptions): Promise<Turn | undefined>;
  /** Acquires, runs `work` and releases. It rejects with what `work` threw, or else with a loss while it ran. */
  run<T>(work: (turn: Turn) => T | PromiseLike<T>, options?: WaitOptions): Promise<T>;
  /**
   * Releases the current turn, whoever acquired it. It rejects with `LeaseLost` if that was lost, or there is none.
   * Where tasks share a handle, release the turn itself. A semaphore allows only that.
   */
  release(): Promise<void>;
}

/** How a lock that may have several holders is set up. */
export interface SemaphoreOptions extends LockOptions {
  /** How many turns there can be at a time: 1 by default, and up to 100. All callers must give the same. */
  readonly permits?: number | undefined;
}

/** The lock with this name, on a store, etcd or ZooKeeper. Nothing is sent before it is first acquired. */
export function lock(backend: Store | Backend, name: string, options: SemaphoreOptions = {}): Lock {
  checkOptions("the options", options, ["permits", "worker", ...DURATIONS, "onConnection", "logger"]);
  const { permits, ...rest } = options;
  const handle = new Handle(
    backend,
    name,
    "lock",
    rest,
    permits === undefined ? {} : { permits: checkLimit("permits", permits, "a whole number from 1 to 100") },
  );
  const acquire = async (wait: WaitOptions = {}): Promise<Turn> =>
    createTurn(handle, await handle.takeTurn(readWait(wait)));
  return {
    name,
    get held() {
      return handle.held;
    },
    acquire,
    async tryAcquire(wait = {}) {
      try {
        return await acquire({ ...readWait(wait, ["signal"]), timeoutMs: 0 });
      } catch (error) {
        if (error instanceof WaitTimedOut) return undefined;
        throw error;
      }
    },
    async run(work, wait) {
      checkFunction("the work", work);
      const turn = await acquire(wait);
      const result = await (async () => work(turn))().catch(async (error) => {
        await turn.release().catch(() => {});
        throw error;
      });
      await turn[Symbol.asyncDispose]();
      return result;
    },
    async release() {
      if (Number(permits) > 1)
        throw new TypeError("a semaphore cannot tell whose turn to release; call release on the turn itself");
      await handle.release();
    },
  };
}
