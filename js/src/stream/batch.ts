import { explain, isObject, show } from "../base/arguments.js";
import { CheckpointRefused } from "../base/errors.js";
import { TRANSACTIONS, type Transactions, transactionsOf } from "../base/transactions.js";
import { engine } from "../engine/index.js";
import type { Delivery } from "../engine/messages.js";
import type { Hold, Prepared } from "../share/hold.js";

/** What the records of every kind of stream have. */
export interface StreamRecord {
  /** The stream, as it was given. */
  readonly stream: string;
  /** The shard's id. */
  readonly shard: string;
  /** Its place in the shard. The parts of an aggregate share one. */
  readonly sequenceNumber: string;
}

/** One record as its producer wrote it. An aggregate of the Kinesis Producer Library arrives as its parts. */
export interface KinesisRecord extends StreamRecord {
  /** Its index inside an aggregate, and otherwise 0. */
  readonly subSequenceNumber: number;
  /** The key that chose its shard. */
  readonly partitionKey: string;
  /** The hash key that the producer gave a part of an aggregate, in decimal. */
  readonly explicitHashKey?: string;
  /** About when Kinesis received it, in milliseconds from the Unix epoch. */
  readonly arrivedAtMs: number;
  /** The payload. */
  readonly data: Uint8Array;
}

/** Why a handler that makes its own checkpoints gets one more batch, which is empty. */
export type LastBatch =
  /** The shard has ended. Once the handler succeeds, all its records count as handled, and its children start. */
  | "shardEnd"
  /** The lease is about to move. What the handler does not checkpoint now is delivered again. */
  | "windUp";

/** Records of one shard, in order. `checkpoint` and `prepare` settle as those of a `Hold` do. */
export interface Batch<R extends StreamRecord = KinesisRecord> {
  /** Only a last batch, and one for an idle shard, has none. */
  readonly records: readonly R[];
  /** The stream, as it was given. */
  readonly stream: string;
  /** The shard's id. */
  readonly shard: string;
  /** How much older the first record is than the shard's newest. */
  readonly lagMs: number;
  /** 1, and one more with each retry by this holder that begins at the same record. */
  readonly attempt: number;
  /** Why no batch follows, so that a handler with manual checkpoints can flush what it has buffered. */
  readonly last: LastBatch | undefined;
  /** The fencing token: larger than that of every earlier hold on this shard. */
  readonly token: bigint;
  /** Whether the hold is valid at this moment. */
  readonly held: boolean;
  /** Aborts when the lease is about to move, or is lost. To stop in the middle of a batch, throw. */
  readonly signal: AbortSignal;
  /** What an earlier holder prepared and did not commit. Its cursor is `SEQUENCE`, or `SEQUENCE:SUB` if SUB is not 0. */
  readonly prepared: Prepared | undefined;
  /**
   * Stores that `record` is handled, with all before it. By default that is the last record delivered so far, which
   * under `eachRecord` is the current one. It can also be given as `SEQUENCE` or `SEQUENCE:SUB`.
   */
  checkpoint(record?: R | string): Promise<void>;
  /** Stores the first phase of a checkpoint at `record`. The next holder finds it in `prepared`. */
  prepare(record: R, state?: Uint8Array): Promise<void>;
}

/** Returning says that the whole batch is handled. After a throw the batch is retried, and never skipped. */
export type BatchHandler<R extends StreamRecord = KinesisRecord> = (batch: Batch<R>) => unknown;

/** Makes the application's record of the core's. */
export type Decode<R> = (record: KinesisRecord) => R;

/** The member that gives a batch as the handler of one record sees it. */
const AT_RECORD = Symbol("atRecord");

export function createBatch<R extends StreamRecord>(delivery: Delivery, decode: Decode<R>, hold: Hold): Batch<R> {
  const { stream, shard, lagMs, attempt, last } = delivery;
  const origin = { stream, shard };
  const records = delivery.records.map((record) => decode(Object.assign(record, origin)));
  const ofHold = transactionsOf(hold);

  function upTo(position: string | null): Batch<R> {
    const positionOf = (record: unknown): string => {
      if (isObject(record) && record.stream === stream && record.shard === shard) {
        return `${record.sequenceNumber}:${record.subSequenceNumber ?? 0}`;
      }
      if (typeof record === "string") return delivered(record, position);
      throw new CheckpointRefused(
        `cannot checkpoint ${JSON.stringify(hold.key)} at ${show(record)}; give one of its records`,
      );
    };
    const cursorOf = (record: unknown): string | undefined =>
      record === undefined ? (position ?? undefined) : positionOf(record);
    const batch: Batch<R> = {
      ...origin,
      records,
      lagMs,
      attempt,
      last: last ?? undefined,
      token: hold.token,
      get held() {
        return hold.held;
      },
      signal: hold.signal,
      prepared: hold.prepared,
      async checkpoint(record) {
        const text = cursorOf(record);
        if (text !== undefined) await hold.checkpoint(text);
      },
      prepare: async (record, state) => hold.prepare(positionOf(record), state),
    };
    const transactions: Transactions | undefined = ofHold && { ...ofHold, cursorOf };
    return Object.assign(batch, { [TRANSACTIONS]: transactions, [AT_RECORD]: (record: R) => upTo(positionOf(record)) });
  }
  return upTo(delivery.position);
}

/** The batch with `record` as the last that was delivered. A test's own double of a batch stays as it is. */
export function atRecord<R extends StreamRecord>(batch: Batch<R>, record: R): Batch<R> {
  return (batch as { [AT_RECORD]?: (record: R) => Batch<R> })[AT_RECORD]?.(record) ?? batch;
}

function delivered(text: string, position: string | null): string {
  try {
    engine().checkRange((core) => core.checkDelivered(text, position));
    return text;
  } catch (error) {
    throw error instanceof RangeError ? new CheckpointRefused(explain(error)) : error;
  }
}
