import type { Engine } from "../engine/index.js";
import type { Reply } from "../engine/messages.js";
import type { Logger } from "../host/events.js";
import { asFailure, carryOut, DIRECT } from "../host/requests.js";
import { LONGEST_TIMER_MS, nextTurn, sleep, unlessAborted, withTimeout } from "../host/time.js";
import type { Store } from "../store/types.js";
import { callCore } from "./errors.js";
import type { Answer, Conversation, Step } from "./messages.js";

/** Milliseconds that start at the Unix time and never jump. */
export function clock(): number {
  return Math.floor(performance.timeOrigin + performance.now());
}

/** Carries out the steps of jobs and takers on one store. */
export class Driver {
  readonly consistentReads: boolean;
  readonly #store: Store;
  readonly #logger: Logger;
  #opening: Promise<void> | undefined;

  constructor(store: Store, consistentReads: boolean, logger: Logger) {
    this.#store = store;
    this.consistentReads = consistentReads;
    this.#logger = logger;
  }

  async drive(instance: Engine, machine: Conversation, signal: AbortSignal | undefined): Promise<Answer> {
    let step: Step = callCore(() => machine.start(clock()), instance);
    while (step.type === "send") {
      const { delayMs, timeoutMs, request } = step;
      if (delayMs > 0) await sleep(Math.min(delayMs, LONGEST_TIMER_MS), signal);
      const reply = await withTimeout(timeoutMs, signal, async (limited) => {
        await unlessAborted(this.#open(), limited);
        return carryOut(this.#store, request, limited);
      }).catch((error): Reply => ({ failed: asFailure(error) }));
      await nextTurn();
      signal?.throwIfAborted();
      step = callCore(() => machine.step(clock(), reply), instance);
    }
    for (const { key, message } of step.problems)
      this.#logger.warn(`row ${JSON.stringify(key)} is skipped: ${message}`);
    return step;
  }

  async close(): Promise<void> {
    const opening = this.#opening;
    this.#opening = undefined;
    await opening?.then(
      () => this.#store.close?.(),
      () => {},
    );
  }

  #open(): Promise<void> | undefined {
    // Opening would create a missing DynamoDB table.
    if (DIRECT in this.#store) return;
    this.#opening ??= Promise.resolve(this.#store.open?.({ signal: new AbortController().signal })).catch((error) => {
      this.#opening = undefined;
      throw error;
    });
    return this.#opening;
  }
}
