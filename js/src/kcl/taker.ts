import { checkOptions, checkText, checkWholeNumber, wrongType } from "../base/arguments.js";
import { now } from "../base/time.js";
import { engine } from "../engine/index.js";
import { type Engine, randomSeed } from "../engine/instance.js";
import type * as core from "../engine/messages.js";
import type { TakerMachine } from "../engine/messages.js";
import { freeWhenUnused } from "../engine/module.js";
import type { CallOptions } from "../store/types.js";
import { callCore } from "./errors.js";
import { internals, type Lease } from "./lease.js";
import { checkUnits, LeaseManager, readSignal, runnerOf } from "./manager.js";
import { clock, type Runner } from "./runner.js";

/** How a {@link LeaseTaker} is set up. */
export interface LeaseTakerOptions {
  /** The id that goes into `leaseOwner`, as it is. No two processes may share one. */
  readonly worker: string;
  /** How long a counter may stand still; 10,000 by default. Give every worker of a fleet the same. */
  readonly leaseDurationMs?: number | undefined;
  /** The most leases that the worker may have; no limit by default. */
  readonly maxLeases?: number | undefined;
  /** The most leases that one call steals; 1 by default. More balances sooner, and moves more leases needlessly. */
  readonly maxSteals?: number | undefined;
  /** After how many lease durations a lease is taken whatever the worker's share; 3 by default. */
  readonly veryOldMultiplier?: number | undefined;
}

const COUNTS = ["maxLeases", "maxSteals", "veryOldMultiplier"] as const;

type Machine = { instance: Engine; taker: TakerMachine };

/**
 * Takes a fair share of the leases, as KCL's `DynamoDBLeaseTaker` does.
 *
 * **Its steals can overlap, like KCL's.** It takes a live lease without asking, and the victim works on until its
 * next write fails. It renews nothing: call the manager's `renewLease` about three times per lease duration.
 */
export class LeaseTaker {
  /** The id that it takes leases for. */
  readonly worker: string;
  readonly #runner: Runner;
  readonly #settings: Partial<core.TakerSettings>;
  #machine: Machine | undefined;
  #lastPass: Promise<unknown> = Promise.resolve();

  constructor(manager: LeaseManager, options: LeaseTakerOptions) {
    if (!(manager instanceof LeaseManager)) throw wrongType("the manager", manager, "new LeaseManager(store)");
    const given = checkOptions("the options", options, ["worker", "leaseDurationMs", ...COUNTS]);
    this.worker = checkText("worker", given.worker);
    this.#runner = runnerOf(manager);
    this.#settings = { worker: this.worker, consistentReads: this.#runner.consistentReads };
    for (const name of COUNTS) if (given[name] !== undefined) this.#settings[name] = checkUnits(name, given[name]);
    if (given.leaseDurationMs !== undefined) {
      const wanted = "a whole number of milliseconds";
      this.#settings.leaseDurationMs = checkWholeNumber("leaseDurationMs", given.leaseDurationMs, wanted);
    }
    this.#current();
  }

  /**
   * Scans, plans and takes. Resolves with the leases that this call took, by key. Calls run one after another.
   *
   * A lease expires only once two calls have seen the same counter, so call it about every two lease durations.
   * Throttling is no error: the call takes less, or nothing. Any other failure after a take ends the call early.
   */
  async takeLeases(options: CallOptions = {}): Promise<Map<string, Lease>> {
    const signal = readSignal(options);
    const pass = this.#lastPass.then(() => {
      const { instance, taker } = this.#current();
      instance.call(() => taker.restart(now()));
      return this.#runner.run(instance, taker, signal);
    });
    // Returning `this` also keeps it from being collected in the middle of the pass.
    this.#lastPass = pass.catch(() => this);
    return new Map((await pass).leases.map((lease) => [lease.key, internals.read(lease)]));
  }

  /** Copies of every lease of the last scan, with the takes since. It reads nothing. */
  allLeases(): Lease[] {
    const { instance, taker } = this.#current();
    return callCore(() => taker.leases(now()), instance).map((lease) => internals.read(lease));
  }

  /** The clock that dates its leases, for `isExpired`. It starts at the Unix time, and never jumps. */
  nowMs(): number {
    return clock();
  }

  /** After a trap the taker starts again, having seen nothing. */
  #current(): Machine {
    const [instance, seed] = [engine(), randomSeed()];
    if (this.#machine?.instance !== instance) {
      this.#machine = { instance, taker: callCore((core) => core.start("kclTaker", this.#settings, seed), instance) };
      freeWhenUnused(this.#machine.taker);
    }
    return this.#machine;
  }
}
