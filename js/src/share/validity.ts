import type { LeaseLost, WindUp } from "../base/errors.js";
import { deferred, timeUntil } from "../base/time.js";
import type { Engine } from "../engine/instance.js";
import type { Now } from "../engine/messages.js";

/** With heartbeats most holds share one, so that a heartbeat costs nothing for each. */
export interface Deadline {
  until: Now;
}

/** The state of one hold, as the code that holds it sees it. Its signal and its promise are dear, and made when asked for. */
export class Validity {
  readonly #engine: Engine<unknown>;
  #controller: AbortController | undefined;
  #end: ReturnType<typeof deferred<LeaseLost>> | undefined;
  #deadline: Deadline;
  #valid = true;
  #reason: WindUp | LeaseLost | undefined;
  #ended: LeaseLost | undefined;

  constructor(engine: Engine<unknown>, until: Now) {
    this.#engine = engine;
    this.#deadline = { until };
  }

  /** Someone has seen the deadline pass. */
  protected lapsed(): void {}

  get aborted(): boolean {
    return this.#reason !== undefined;
  }

  get signal(): AbortSignal {
    if (!this.#controller) {
      this.#controller = new AbortController();
      if (this.#reason) this.#controller.abort(this.#reason);
    }
    return this.#controller.signal;
  }

  get whenEnded(): Promise<LeaseLost> {
    this.#end ??= deferred();
    if (this.#ended) this.#end.resolve(this.#ended);
    return this.#end.promise;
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
      this.lapsed();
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

  windUp(reason: WindUp | LeaseLost): void {
    this.#reason ??= reason;
    this.#controller?.abort(reason);
  }

  end(reason: LeaseLost): void {
    this.#valid = false;
    this.#ended ??= reason;
    this.#end?.resolve(reason);
    this.windUp(reason);
  }
}
