import type { LeaseLost, WindUp } from "../base/errors.js";
import { deferred, timeUntil } from "../base/time.js";
import type { Engine } from "../engine/instance.js";
import type { Now } from "../engine/messages.js";

/** With heartbeats most holds share one, so that a heartbeat costs nothing for each. */
export interface Deadline {
  until: Now;
}

/** The state of one hold, as the code that holds it sees it. */
export class Validity {
  readonly #controller = new AbortController();
  readonly #engine: Engine<unknown>;
  readonly #onLapse: () => void;
  readonly #end = deferred<LeaseLost>();
  readonly whenEnded = this.#end.promise;
  #deadline: Deadline;
  #valid = true;
  #ended: LeaseLost | undefined;

  /** `onLapse` tells the machine that someone has seen the deadline pass. It answers by ending the hold. */
  constructor(engine: Engine<unknown>, until: Now, onLapse: () => void) {
    this.#engine = engine;
    this.#deadline = { until };
    this.#onLapse = onLapse;
  }

  get signal(): AbortSignal {
    return this.#controller.signal;
  }

  /** Why the hold is over, once it is. */
  get ended(): LeaseLost | undefined {
    return this.#ended;
  }

  /** Reads the clocks each time, because a stalled event loop delivers the end late. Once false, it stays false. */
  isHeld(): boolean {
    // A trap ends all holds at one moment, though their abort listeners run one after another.
    this.#valid &&= !this.#engine.hasFailed;
    if (this.#valid && timeUntil(this.#deadline.until) === 0) {
      this.#valid = false;
      this.#onLapse();
    }
    return this.#valid;
  }

  remaining(): number {
    return this.isHeld() ? timeUntil(this.#deadline.until) : 0;
  }

  get deadline(): number {
    return this.#deadline.until.monotonic;
  }

  extend(until: Now): void {
    this.#deadline = { until };
  }

  /** Takes its deadline from `shared`, until it is extended by itself. */
  follow(shared: Deadline): void {
    this.#deadline = shared;
  }

  windUp(reason: WindUp): void {
    this.#controller.abort(reason);
  }

  end(reason: LeaseLost): void {
    this.#valid = false;
    this.#ended ??= reason;
    this.#end.resolve(reason);
    this.#controller.abort(reason);
  }
}
