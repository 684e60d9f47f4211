import { prefer } from "../base/pace.js";
import { halfFaked, nextSlice, now } from "../base/time.js";
import type { Engine } from "./instance.js";
import type { SaveError } from "./messages.js";
import type { Machine } from "./module.js";

export interface Host<A> {
  /** Carries out one action. It may call any method of the driver. */
  act(action: A): void;
  /** The machine is lost, and the driver has closed. Nothing more of its last step is carried out. */
  failed(error: unknown): void;
  /** The machine wants no more ticks, and its last step has been carried out. */
  done?(): void;
  /** Whether there is a hold that a jump of the wall clock would end. */
  isHolding?(): boolean;
  /** While there was one, the event loop was blocked for about this long. */
  blocked?(ms: number): void;
  /** How long handlers may hold up a reply of the store. */
  patienceMs?: number;
}

/** How often a holder looks for such a jump. Timers stand still while the machine sleeps. */
const WATCH_MS = 75;
/** So many timers in a row that fire long before their time mean that a machine would wait for ever. */
const MOST_EARLY_TIMERS = 3;

/** Runs any machine: feeds it the time and what happened, and keeps the calls that it has under way. */
export class Driver<I, A> {
  readonly #engine: Engine<unknown>;
  readonly #machine: Machine<I, A>;
  readonly #host: Host<A>;
  readonly #unwatch: () => void;
  /** How to abort each call. */
  readonly #calls = new Map<number, () => void>();
  readonly #answers = new Map<number, (error: SaveError | null | undefined) => void>();
  #lastAsked = 0;
  #inputs: (I | "tick")[] = [];
  #stepping = false;
  #closed = false;
  #timer: ReturnType<typeof setTimeout> | undefined;
  #timerAt: number | null = null;
  #earlyTimers = 0;
  #watch: ReturnType<typeof setTimeout> | undefined;
  /** How far the wall clock was ahead at the last step. */
  #skew = 0;

  constructor(engine: Engine<unknown>, machine: Machine<I, A>, host: Host<A>) {
    this.#engine = engine;
    this.#machine = machine;
    this.#host = host;
    this.#unwatch = engine.watch((failure) => this.#fail(failure));
  }

  get closed(): boolean {
    return this.#closed;
  }

  /** An input that arrives in the middle of a step's actions, as from an abort listener, waits for their end. */
  send(input: I | "tick"): void {
    if (this.#closed) return;
    this.#inputs.push(input);
    if (this.#stepping) return;
    this.#stepping = true;
    try {
      // The iterator also visits the inputs that are pushed meanwhile.
      for (const next of this.#inputs) if (!this.#closed) this.#step(next);
    } catch (error) {
      this.#fail(error);
    } finally {
      this.#inputs = [];
      this.#stepping = false;
    }
  }

  /** Sends the input that `input` makes of a new call's id. It resolves with `undefined` if the driver closes first. */
  ask(input: (call: number) => I): Promise<SaveError | null | undefined> {
    if (this.#closed) return Promise.resolve(undefined);
    return new Promise((resolve) => {
      this.#answers.set(++this.#lastAsked, resolve);
      this.send(input(this.#lastAsked));
    });
  }

  answer(call: number, error: SaveError | null): void {
    this.#answers.get(call)?.(error);
    this.#answers.delete(call);
  }

  /** Starts a call that can answer more than once. `start` returns how to abort it. */
  listen(id: number, start: (reply: (input: I, isLast: boolean) => void) => () => void): void {
    let abort = (): void => {};
    this.#calls.set(id, () => abort());
    abort = start((input, isLast) => {
      if (isLast ? this.#calls.delete(id) : this.#calls.has(id)) this.send(input);
    });
  }

  /** Starts a call whose result is an input. `call` must not reject. Handlers and pages yield to it. */
  request(id: number, call: (signal: AbortSignal) => Promise<I>): void {
    this.listen(id, (reply) => {
      const [controller, done] = [new AbortController(), prefer(this.#host.patienceMs ?? WATCH_MS)];
      void call(controller.signal).then(async (input) => {
        await nextSlice();
        done();
        reply(input, true);
      });
      return () => {
        done();
        controller.abort();
      };
    });
  }

  cancel(id: number): void {
    const abort = this.#calls.get(id);
    this.#calls.delete(id);
    abort?.();
  }

  close(): void {
    if (this.#closed) return;
    this.#closed = true;
    clearTimeout(this.#timer);
    this.#watchClock(false);
    this.#unwatch();
    this.#engine.free(this.#machine);
    for (const id of this.#calls.keys()) this.cancel(id);
    for (const answer of this.#answers.values()) answer(undefined);
  }

  #step(input: I | "tick"): void {
    const { monotonic, wall } = now();
    const { actions, wakeAt } = this.#engine.call(() => this.#machine.step(monotonic, wall, input));
    this.#wake(wakeAt);
    for (const action of actions) if (!this.#closed) this.#host.act(action);
    this.#skew = wall - monotonic;
    this.#watchClock(!this.#closed && this.#host.isHolding?.() === true);
    if (wakeAt === null) this.#host.done?.();
  }

  #wake(at: number | null): void {
    if (at === this.#timerAt) return;
    clearTimeout(this.#timer);
    this.#timerAt = at;
    if (at === null) return;
    const setAt = now().monotonic;
    const delay = Math.max(0, at - setAt);
    const tick = (): void => {
      this.#timerAt = null;
      const isEarly = delay >= WATCH_MS && now().monotonic - setAt < delay / 10;
      this.#earlyTimers = isEarly ? this.#earlyTimers + 1 : 0;
      if (this.#earlyTimers < MOST_EARLY_TIMERS) this.send("tick");
      else this.#fail(halfFaked("setTimeout and performance.now disagree"));
    };
    this.#timer = setTimeout(tick, delay);
  }

  #watchClock(isWanted: boolean): void {
    if (!isWanted) {
      clearTimeout(this.#watch);
      this.#watch = undefined;
      return;
    }
    if (this.#watch !== undefined) return;
    const dueAt = now().monotonic + WATCH_MS;
    this.#watch = setTimeout(() => {
      this.#watch = undefined;
      const { monotonic, wall } = now();
      if (monotonic > dueAt + WATCH_MS) this.#host.blocked?.(monotonic - dueAt);
      if (wall - monotonic > this.#skew + WATCH_MS) this.send("tick");
      else this.#watchClock(true);
    }, WATCH_MS);
  }

  #fail(error: unknown): void {
    if (this.#closed) return;
    this.close();
    this.#host.failed(error);
  }
}
