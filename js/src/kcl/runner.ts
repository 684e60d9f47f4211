import type { Logger } from "../base/log.js";
import { throwIfAborted } from "../base/platform.js";
import type { Engine } from "../engine/instance.js";
import type { Answer, JobMachine, Reply, Request } from "../engine/messages.js";
import { asFailure, carryOut, DIRECT } from "../store/requests.js";
import { runRounds } from "../store/rounds.js";
import type { Store } from "../store/types.js";
import { toError } from "./errors.js";

/** A taker dates an unowned lease at 0, so its clock must start far from there. */
const ORIGIN = Math.floor(performance.timeOrigin);

/** Milliseconds that start at the Unix time and never jump. */
export function clock(): number {
  return ORIGIN + Math.floor(performance.now());
}

/** Runs jobs and takers on one store. */
export class Runner {
  readonly consistentReads: boolean;
  readonly #store: Store;
  readonly #logger: Logger;
  #opening: Promise<void> | undefined;

  constructor(store: Store, consistentReads: boolean, logger: Logger) {
    this.#store = store;
    this.consistentReads = consistentReads;
    this.#logger = logger;
  }

  async run(instance: Engine, machine: JobMachine, signal: AbortSignal | undefined): Promise<Answer> {
    const shifted: JobMachine = {
      step(monotonic, wall, input) {
        const { actions, wakeAt } = machine.step(ORIGIN + monotonic, wall, input);
        return { actions, wakeAt: wakeAt && wakeAt - ORIGIN };
      },
      // A taker outlives its pass.
      free() {},
    };
    const send = (request: Request, signal: AbortSignal) => this.#send(request, signal);
    const answer = await runRounds(instance, shifted, { send, toError, signal });
    for (const { key, message } of answer.problems)
      this.#logger.warn(`row ${JSON.stringify(key)} is skipped: ${message}`);
    return answer;
  }

  async #send(request: Request, signal: AbortSignal): Promise<Reply> {
    try {
      await this.#open();
      throwIfAborted(signal);
    } catch (error) {
      return { failed: asFailure(error) };
    }
    return carryOut(this.#store, request, signal);
  }

  async close(): Promise<void> {
    const opening = this.#opening;
    this.#opening = undefined;
    await opening?.then(
      () => this.#store.close?.(),
      () => {},
    );
  }

  #open(): Promise<void> {
    // As in KCL, a missing DynamoDB table is created only on request.
    const options = { signal: new AbortController().signal, create: !(DIRECT in this.#store) };
    this.#opening ??= Promise.resolve(this.#store.open?.(options)).catch((error) => {
      this.#opening = undefined;
      throw error;
    });
    return this.#opening;
  }
}
