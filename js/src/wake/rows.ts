/** One scheduler's rows, and carrying out the calls of its machines on them. */

import { openingLogger } from "../base/log.js";
import { isEdge } from "../base/platform.js";
import { nextTurn } from "../base/time.js";
import { zoneOffsets } from "../base/zone.js";
import type { Driver } from "../engine/driver.js";
import type { Engine } from "../engine/instance.js";
import type { AwayModule, SchedulerAnswer, SchedulerCall, StoreKind, WakeModule } from "../engine/messages.js";
import { patient } from "../store/away.js";
import { asFailure, carryOut, checkStore, withOpenStore } from "../store/requests.js";
import { type Scheduling, schedulingOf } from "../store/scheduling.js";
import type { Store } from "../store/types.js";

type Answered = { answered: { id: number; answer: SchedulerAnswer } };

/** Gives an instance of either module that has callers. */
export type CallerEngine = () => Engine<WakeModule & AwayModule>;

export class Rows {
  readonly engine: CallerEngine;
  readonly name: string;
  readonly store: Store;
  readonly scheduling: Scheduling | undefined;
  /** The workers of this process. */
  readonly #listeners = new Set<() => void>();

  constructor(engine: CallerEngine, store: Store, name: string) {
    const rows = store.schedulerRows?.(name);
    if (!rows?.list) throw new TypeError(engine().call((core) => core.noSchedulerRows("schedulerRows")));
    checkStore(rows, "what the store's schedulerRows gave");
    this.engine = engine;
    this.name = name;
    this.store = rows;
    this.scheduling = schedulingOf(rows);
  }

  get kind(): StoreKind {
    return this.scheduling?.kind ?? "plain";
  }

  /** Opens the store for a caller, which waits for it only briefly. */
  whileOpen(work: () => Promise<void>): Promise<void> {
    const patienceMs = this.engine().call((core) => core.schedulerPatienceMs());
    const store = patient(this.engine, this.store, patienceMs, false);
    return withOpenStore(store, undefined, work, { logger: openingLogger() });
  }

  /** Calls `listener` whenever keys may have become due. Returns how to stop. */
  listen(listener: () => void): () => void {
    // The worker's next calls and timers would belong to the request that has woken a key.
    if (isEdge()) return () => {};
    const unlisten = this.scheduling?.kind === "postgres" ? this.scheduling.listen(listener) : undefined;
    this.#listeners.add(listener);
    return () => void (this.#listeners.delete(listener) && unlisten?.());
  }

  nudge(): void {
    for (const listener of this.#listeners) listener();
  }

  call(
    driver: Pick<Driver<Answered, unknown>, "send" | "request">,
    id: number,
    call: SchedulerCall,
    isOfWorker: boolean,
  ): void {
    // The handlers that this step has started get the first turn, so that short ones end in the same bulk call.
    if (call === "turn")
      void nextTurn()
        .then(isOfWorker ? nextTurn : null)
        .then(() => driver.send({ answered: { id, answer: "turn" } }));
    else
      driver.request(id, async (signal) => ({
        answered: { id, answer: await this.#answer(call, isOfWorker, signal) },
      }));
  }

  async #answer(
    call: Exclude<SchedulerCall, "turn">,
    isOfWorker: boolean,
    signal: AbortSignal,
  ): Promise<SchedulerAnswer> {
    if ("store" in call) return { store: await carryOut(this.store, call.store, signal, true) };
    try {
      if ("zone" in call) return { zone: zoneOffsets(call.zone) };
      return { bulk: await (this.scheduling as Scheduling & { kind: "postgres" }).bulk(call.bulk, isOfWorker, signal) };
    } catch (error) {
      return "zone" in call ? { zone: null } : { store: { failed: asFailure(error) } };
    }
  }
}
