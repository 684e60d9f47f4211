import { CheckpointRefused, LeaseLost } from "../base/errors.js";
import type { Pacer } from "../base/pace.js";
import { TRANSACTIONS } from "../base/transactions.js";
import type { Driver } from "../engine/driver.js";
import { engine } from "../engine/index.js";
import type { Engine } from "../engine/instance.js";
import type { Grant, Input, Progress } from "../engine/messages.js";
import { createHold, type Hold, type Keeper } from "./hold.js";
import { Links } from "./links.js";
import { Validity } from "./validity.js";

/** What a hold needs of its worker. */
interface Holder {
  readonly driver: Pick<Driver<Input, unknown>, "send" | "ask">;
  readonly pacer: Pacer;
  readonly job: { settings: { heartbeats?: boolean | undefined } };
}

/** A worker's side of one hold. It passes what the handler says to the machine. */
export class Held extends Validity implements Keeper {
  readonly id: number;
  readonly lease: Hold;
  readonly links: Links;
  readonly #worker: Holder;

  constructor(grant: Grant, instance: Engine<unknown>, worker: Holder) {
    super(instance, grant.until);
    this.id = grant.hold;
    this.#worker = worker;
    this.links = new Links(grant, this, worker.driver);
    this.lease = Object.assign(createHold(grant, this, this), { [TRANSACTIONS]: this.links.transactions() });
  }

  /** The machine answers by ending the hold. */
  protected override lapsed(): void {
    this.#worker.driver.send({ lapsed: { hold: this.id } });
  }

  async save(progress: Progress): Promise<void> {
    if (this.ended) throw this.ended;
    const error = await this.#worker.driver.ask((call) => ({ save: { hold: this.id, call, progress } }));
    if (error === undefined) throw this.lostWithEngine();
    if (error) throw error.lost ? new LeaseLost(error.lost, error.message) : new CheckpointRefused(error.message);
  }

  report(load: number): void {
    engine().checkRange((core) => core.checkLoad(load, this.#worker.job.settings.heartbeats === true));
    this.#worker.driver.send({ reportLoad: { hold: this.id, load } });
  }

  alive(): void {
    this.#worker.driver.send({ alive: { hold: this.id } });
  }

  resume(): Promise<void> {
    return this.#worker.pacer.turn(this);
  }

  /** The one end that cannot be worded by the core, which may be beyond reach. */
  lostWithEngine(): LeaseLost {
    const key = JSON.stringify(this.lease.key);
    return new LeaseLost("engineFailed", `the hold on ${key} is over: the WASM engine failed`);
  }
}
