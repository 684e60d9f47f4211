import { checkFunction } from "../base/arguments.js";
import type { Delivery } from "../engine/messages.js";
import type { Hold, Position, Prepared } from "../share/hold.js";
import type { Batch, KinesisRecord, StreamRecord } from "./batch.js";

/**
 * One worker's hold on one shard. Iterate over it for the shard's batches: to ask for one says that the one before is
 * handled. They end after a batch with `last`, or without one if the shard is lost.
 */
export interface ShardHold<R extends StreamRecord = KinesisRecord> extends AsyncIterable<Batch<R>> {
  /** The stream, as it was given. */
  readonly stream: string;
  /** The shard's id. */
  readonly shard: string;
  /** The checkpoint that this hold starts from. */
  readonly position: Position;
  /** What an earlier holder prepared and did not commit. */
  readonly prepared: Prepared | undefined;
  /** The fencing token: larger than that of every earlier hold on this shard. */
  readonly token: bigint;
  /** Whether the hold is valid at this moment. */
  readonly held: boolean;
  /** Aborts when the lease is about to move, or is lost. */
  readonly signal: AbortSignal;
}

/** Only `eachShard` makes a shard handler, so that its form can change. */
export const RUN: unique symbol = Symbol("run");

/** What `eachShard` makes, for `consume`. */
export interface ShardHandler<R extends StreamRecord = KinesisRecord> {
  /** For leasekit alone. */
  readonly [RUN]: (shard: ShardHold<R>) => unknown;
}

/**
 * Makes a handler for `consume` that is called once for each shard that this worker comes to hold. A last batch counts
 * as handled once it has returned. One that throws or returns early gives its shard up, which starts again from its
 * checkpoint.
 *
 * @example
 * await consume(store, options, eachShard(async (shard) => {
 *   await using file = await open(shard.shard, "a");
 *   for await (const { records } of shard) await file.writev(records.map((record) => record.data));
 * }));
 */
export function eachShard<R extends StreamRecord = KinesisRecord>(
  run: (shard: ShardHold<R>) => unknown,
): ShardHandler<R> {
  checkFunction("the handler", run);
  return { [RUN]: run };
}

/** Passes one hold's deliveries to its handler. The core sends the next only when the last is handled. */
export class Mailbox {
  tookLast = false;
  #delivery: Delivery | undefined;
  #hasBatch = false;
  #isClosed = false;
  #wake = (): void => {};

  put(delivery: Delivery): void {
    this.#delivery = delivery;
    this.#wake();
  }

  close(): void {
    this.#isClosed = true;
    this.#wake();
  }

  /** Says that the handler never got the delivery that was taken, so that the next `take` acknowledges nothing. */
  skip(): void {
    this.#hasBatch = false;
  }

  async take(hold: Hold, acknowledge: () => void): Promise<Delivery | undefined> {
    if (this.tookLast) return undefined;
    if (this.#hasBatch) acknowledge();
    this.#hasBatch = false;
    while (!this.#delivery && !this.#isClosed && hold.held) {
      await new Promise<void>((resolve) => {
        this.#wake = resolve;
      });
    }
    const delivery = hold.held && !this.#isClosed ? this.#delivery : undefined;
    this.#delivery = undefined;
    this.#hasBatch = delivery !== undefined;
    this.tookLast = Boolean(delivery?.last);
    return delivery;
  }
}

export function createShardHold<R extends StreamRecord>(
  hold: Hold,
  origin: { stream: string; shard: string },
  next: () => Promise<Batch<R> | undefined>,
): ShardHold<R> {
  // A generator, so that calls which overlap wait for each other.
  async function* batches(): AsyncGenerator<Batch<R>> {
    for (let batch = await next(); batch; batch = await next()) yield batch;
  }
  const iterator = batches();
  return {
    stream: origin.stream,
    shard: origin.shard,
    position: hold.position ?? { sequence: "TRIM_HORIZON", subSequence: 0n },
    prepared: hold.prepared,
    token: hold.token,
    get held() {
      return hold.held;
    },
    signal: hold.signal,
    [Symbol.asyncIterator]: () => iterator,
  };
}
