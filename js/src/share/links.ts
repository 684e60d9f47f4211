import { checkText } from "../base/arguments.js";
import { CheckpointRefused } from "../base/errors.js";
import { deferred } from "../base/time.js";
import type { TransactingHold, Transactions } from "../base/transactions.js";
import type { Action, Grant, Input, Link } from "../engine/messages.js";
import type { Validity } from "./validity.js";

interface Caller {
  send(link: Link): void;
  resolve(): void;
  reject(error: unknown): void;
}

export const cursorOf = (given: unknown): string | undefined =>
  given === undefined ? given : checkText("the cursor", given);

/** Passes one hold's checkpoints in transactions to its worker, which answers them in order. */
export class Links implements TransactingHold {
  readonly key: string;
  readonly isShard: boolean;
  scheduler: string | undefined;
  readonly #hold: number;
  readonly #validity: Validity;
  readonly #driver: { send(input: Input): void };
  #waiting: Caller[] | undefined;

  constructor(grant: Grant, validity: Validity, driver: { send(input: Input): void }) {
    this.key = grant.key;
    this.isShard = grant.isShard;
    this.#hold = grant.hold;
    this.#validity = validity;
    this.#driver = driver;
  }

  /** What the handler's hold carries. */
  transactions(): Transactions {
    return { hold: this, cursorOf };
  }

  async link(cursor: string, send: (link: Link) => void): Promise<void> {
    if (this.#validity.ended) throw this.#validity.ended;
    if (!this.#waiting) {
      this.#waiting = [];
      void this.#validity.whenEnded.then((lost) => {
        for (const { reject } of this.#waiting ?? []) reject(lost);
      });
    }
    const { promise, ...settlers } = deferred<void>();
    this.#waiting.push({ send, ...settlers });
    this.#driver.send({ transact: { hold: this.#hold, cursor } });
    return promise;
  }

  linked({ link }: Extract<Action, { type: "linked" }>): void {
    const caller = this.#waiting?.shift();
    if ("Err" in link) {
      caller?.reject(new CheckpointRefused(link.Err));
    } else {
      caller?.send(link.Ok);
      caller?.resolve();
    }
  }

  bare(cursor: string): void {
    this.#driver.send({ bare: { hold: this.#hold, cursor } });
  }

  disowned(): void {
    this.#driver.send({ disowned: { hold: this.#hold } });
  }

  refused(isRetry: boolean): void {
    this.#driver.send({ refused: { hold: this.#hold, isRetry } });
  }

  retract(position: string): void {
    this.#driver.send({ retract: { hold: this.#hold, position } });
  }
}
