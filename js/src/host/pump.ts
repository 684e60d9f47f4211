import type { Core, Machine } from "../engine/exports.js";
import { type Engine, engine } from "../engine/index.js";
import { now } from "./time.js";

export interface PumpHost<A> {
  /** Carries out one action. It may call {@link Pump.send} and {@link Pump.close}. */
  act(action: A): void;
  /** The machine is lost, and the pump has closed. Nothing more of its last step is carried out. */
  failed(error: unknown): void;
  /** The machine wants no more ticks, and its last step has been carried out. */
  done?(): void;
}

/** Drives one machine: feeds it inputs and the time, and hands its actions to the host in order. */
export class Pump<I, A> {
  readonly engine: Engine = engine();
  readonly #machine: Machine<I, A>;
  readonly #host: PumpHost<A>;
  readonly #unwatch: () => void;
  #inputs: (I | "tick")[] = [];
  #stepping = false;
  #closed = false;
  #timer: ReturnType<typeof setTimeout> | undefined;
  #timerAt: number | null = null;

  constructor(create: (core: Core) => Machine<I, A>, host: PumpHost<A>) {
    this.#machine = this.engine.call(create);
    this.#host = host;
    this.#unwatch = this.engine.watch((failure) => this.#fail(failure));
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

  close(): void {
    if (this.#closed) return;
    this.#closed = true;
    clearTimeout(this.#timer);
    this.#unwatch();
    this.engine.free(this.#machine);
  }

  #step(input: I | "tick"): void {
    const { monotonic, wall } = now();
    const { actions, wakeAt } = this.engine.call(() => this.#machine.step(monotonic, wall, input));
    this.#wake(wakeAt);
    for (const action of actions) if (!this.#closed) this.#host.act(action);
    if (wakeAt === null) this.#host.done?.();
  }

  #wake(at: number | null): void {
    if (at === this.#timerAt) return;
    clearTimeout(this.#timer);
    this.#timerAt = at;
    if (at === null) return;
    const tick = (): void => {
      this.#timerAt = null;
      this.send("tick");
    };
    this.#timer = setTimeout(tick, Math.max(0, at - now().monotonic));
  }

  #fail(error: unknown): void {
    if (this.#closed) return;
    this.close();
    this.#host.failed(error);
  }
}
