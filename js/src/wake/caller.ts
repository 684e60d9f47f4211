/** Runs one scheduler's orders. While it has none, nothing of it keeps the process alive. */

import { StoreError } from "../base/errors.js";
import { isEdge } from "../base/platform.js";
import { deferred } from "../base/time.js";
import { Driver } from "../engine/driver.js";
import { randomSeed } from "../engine/instance.js";
import type { CallerAction, CallerInput, CallerOrder, OrderResult } from "../engine/messages.js";
import type { Rows } from "./rows.js";

/** For how long after the last order the store stays open. One that has nothing to close is dearer to open again. */
const [LINGER_MS, LONG_LINGER_MS] = [1000, 60_000];

type Success = Exclude<OrderResult, { refused: unknown } | { failed: unknown }>;

/** The time from an opening of the store to its closing. */
interface Opening {
  driver: Promise<Driver<CallerInput, CallerAction>>;
  /** It takes no more orders, and closes when those that it has are done. */
  retire(): void;
  waiting: Map<number, { resolve(result: OrderResult): void; reject(error: unknown): void }>;
  timer?: ReturnType<typeof setTimeout>;
}

export class Caller {
  readonly #rows: Rows;
  #opening: Opening | undefined;
  #lastCall = 0;

  constructor(rows: Rows) {
    this.#rows = rows;
  }

  async order(order: CallerOrder): Promise<Success> {
    const wall = Date.now();
    this.#rows.engine().checkRange((core) => core.checkOrder(order, wall));
    const opening = this.#opening ?? this.#open();
    if (!isEdge()) this.#opening = opening;
    const [call, { promise, ...settlers }] = [++this.#lastCall, deferred<OrderResult>()];
    clearTimeout(opening.timer);
    opening.waiting.set(call, settlers);
    opening.driver.then((driver) => driver.send({ order: { call, order } }), settlers.reject);
    const result = await promise.finally(() => this.#settled(opening, call));
    if ("refused" in result) throw new RangeError(result.refused);
    if (!("failed" in result)) return result;
    // The next order makes the table again.
    if (result.failed.kind === "missingTable") opening.retire();
    throw new StoreError(result.failed.kind, result.failed.message);
  }

  #settled(opening: Opening, call: number): void {
    opening.waiting.delete(call);
    if (opening.waiting.size > 0) return;
    if (opening === this.#opening) {
      opening.timer = setTimeout(opening.retire, this.#rows.store.close ? LINGER_MS : LONG_LINGER_MS);
      opening.timer.unref?.();
    } else opening.retire();
  }

  #open(): Opening {
    const [started, ended] = [deferred<Driver<CallerInput, CallerAction>>(), deferred<void>()];
    const retire = (): void => {
      if (this.#opening === opening) this.#opening = undefined;
      if (opening.waiting.size === 0) ended.resolve();
    };
    const opening: Opening = { driver: started.promise, retire, waiting: new Map() };
    const work = async (): Promise<void> => {
      const driver = this.#start(opening);
      started.resolve(driver);
      await ended.promise;
      driver.close();
    };
    this.#rows.whileOpen(work).catch((error) => {
      retire();
      started.reject(error);
    });
    return opening;
  }

  #start({ waiting, retire }: Opening): Driver<CallerInput, CallerAction> {
    const [instance, rows, seed] = [this.#rows.engine(), this.#rows, randomSeed()];
    const machine = instance.call((core) => core.start("schedulerCaller", rows.kind, seed));
    const driver: Driver<CallerInput, CallerAction> = new Driver(instance, machine, {
      act(action) {
        if (action.type === "call") rows.call(driver, action.id, action.call, false);
        else if (action.type === "cancel") driver.cancel(action.id);
        else if (action.type === "nudge") rows.nudge();
        else waiting.get(action.call)?.resolve(action.outcome);
      },
      failed(error) {
        retire();
        for (const { reject } of waiting.values()) reject(error);
      },
    });
    return driver;
  }
}
