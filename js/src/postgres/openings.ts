import { ignore } from "./connection.js";

/**
 * Opens tables one at a time. Each wait for a lock opens its store, and a thousand openings in line for the connection
 * would hold up the renewals behind them.
 */
export class Openings {
  readonly #latest = new Map<string, { began: number; result: Promise<void> }>();
  #last: Promise<void> = Promise.resolve();
  #moment = 0;

  /** Calls `open`, unless an opening with the same `key` has begun since this call. It then has that one's result. */
  run(key: string, signal: AbortSignal | undefined, open: () => Promise<void>): Promise<void> {
    const asked = ++this.#moment;
    const turn = this.#last.then(async () => {
      signal?.throwIfAborted();
      const latest = this.#latest.get(key);
      if (latest && latest.began > asked) return latest.result;
      const [began, result] = [++this.#moment, open()];
      await result.catch(ignore);
      if (!signal?.aborted) this.#latest.set(key, { began, result });
      return result;
    });
    this.#last = turn.catch(ignore);
    return turn;
  }
}
