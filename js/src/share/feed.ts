import { now } from "../base/time.js";
import type { Driver } from "../engine/driver.js";
import type { Engine } from "../engine/instance.js";
import type { Input, Now, WorkerMachine } from "../engine/messages.js";

/** What a worker answers, with keys or with streams. */
export type Questions = Omit<WorkerMachine, "step">;

interface Source {
  engine: Engine<unknown>;
  machine: Questions;
  driver: Pick<Driver<Input, unknown>, "closed" | "send">;
}

/** What joins a monitor to its worker. It is apart from the monitor, so that the application cannot reach it. */
export class Feed {
  #source: Source | undefined;
  /** The last of each kind, for a worker that starts later or starts again. */
  readonly #orders = new Map<string, Input>();

  get isAttached(): boolean {
    return this.#source?.driver.closed === false;
  }

  get hasRun(): boolean {
    return this.#source !== undefined;
  }

  attach(source: Source): void {
    this.#source = source;
  }

  /** Gives nothing while no worker runs. */
  read<T>(ask: (machine: Questions, now: Now) => T): T | undefined {
    if (!this.#source || !this.isAttached) return undefined;
    const [{ engine, machine }, time] = [this.#source, now()];
    return engine.call(() => ask(machine, time));
  }

  order(order: Exclude<Input, string>): void {
    this.#orders.set(Object.keys(order).join(), order);
    this.#source?.driver.send(order);
  }

  repeatOrders(): void {
    for (const order of this.#orders.values()) this.#source?.driver.send(order);
  }
}
