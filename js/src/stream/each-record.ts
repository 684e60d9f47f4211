import { checkFunction, checkOptions, checkWholeNumber } from "../base/arguments.js";
import { pausing } from "../base/pace.js";
import { transactionsOf } from "../base/transactions.js";
import { atRecord, type Batch, type BatchHandler, type KinesisRecord, type StreamRecord } from "./batch.js";

/** Returning says that the record is handled. After a throw that record is tried again, and none before it. */
export type RecordHandler<R extends StreamRecord = KinesisRecord> = (record: R, batch: Batch<R>) => unknown;

/** What to do with a record that keeps failing. Give both, or neither to try it for ever. */
export interface EachRecordOptions<R extends StreamRecord = KinesisRecord> {
  /** How often one holder tries a record. */
  readonly maxAttempts?: number | undefined;
  /** Gets the record and its last error. The record is passed only once this succeeds. */
  readonly onGiveUp?: ((record: R, error: unknown) => unknown) | undefined;
}

/**
 * Makes a handler for `consume` from one for single records.
 *
 * @example
 * await consume(store, options, eachRecord(save, { maxAttempts: 4, onGiveUp: setAside }));
 */
export function eachRecord<R extends StreamRecord = KinesisRecord>(
  handler: RecordHandler<R>,
  options: EachRecordOptions<R> = {},
): BatchHandler<R> {
  checkFunction("the handler", handler);
  checkOptions("eachRecord's options", options, ["maxAttempts", "onGiveUp"]);
  const { maxAttempts = Number.POSITIVE_INFINITY, onGiveUp } = options;
  if (options.maxAttempts !== undefined || onGiveUp !== undefined) {
    checkFunction("onGiveUp", onGiveUp);
    if (checkWholeNumber("maxAttempts", options.maxAttempts, "1 or more") === 0) {
      throw new RangeError("maxAttempts is 0; give 1 or more");
    }
  }

  async function handle(record: R, attempt: number, batch: Batch<R>): Promise<void> {
    if (!batch.held || batch.signal.aborted) throw batch.signal.reason;
    try {
      await handler(record, atRecord(batch, record));
    } catch (error) {
      const transactions = transactionsOf(batch);
      const position = transactions?.cursorOf(record);
      if (position) transactions?.hold.retract(position);
      // A handler that was interrupted says nothing about its record.
      if (attempt < maxAttempts || !batch.held || batch.signal.aborted) throw error;
      await onGiveUp?.(record, error);
    }
  }

  return async (batch) => {
    let handled: R | undefined;
    const pause = pausing(batch.signal);
    try {
      for (const record of batch.records) {
        await pause();
        await handle(record, handled ? 1 : batch.attempt, batch);
        handled = record;
      }
    } catch (error) {
      // The retry then begins at the record that failed, and counts for that one alone.
      // A hold that is over has an event of its own, and must not hide the record's error.
      if (handled) await batch.checkpoint(handled).catch(() => {});
      throw error;
    }
    if (batch.last) await batch.checkpoint();
  };
}
