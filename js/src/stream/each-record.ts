import { checkFunction, checkOptions, checkWholeNumber } from "../base/arguments.js";
import { pausing } from "../base/pace.js";
import { transactionsOf } from "../base/transactions.js";
import { engine } from "../engine/index.js";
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
  const { maxAttempts, onGiveUp } = options;
  if (maxAttempts !== undefined || onGiveUp !== undefined) {
    checkFunction("onGiveUp", onGiveUp);
    const most = checkWholeNumber("maxAttempts", maxAttempts, "1 or more");
    engine().checkRange((core) => core.checkRecordAttempts(most), "maxAttempts: ");
  }

  /** It throws unless the batch goes on. */
  async function failed(batch: Batch<R>, record: R, index: number, error: unknown): Promise<void> {
    const transactions = transactionsOf(batch);
    const position = transactions?.cursorOf(record);
    if (position) transactions?.hold?.retract(position);
    const [stops, { attempt }] = [isStopping(batch), batch];
    const { givesUp, checkpointAt } = engine().call((core) => core.recordFailed(index, attempt, maxAttempts, stops));
    try {
      if (!givesUp) throw error;
      await onGiveUp?.(record, error);
    } catch (error) {
      // A hold that is over has an event of its own, and must not hide the record's error.
      if (checkpointAt !== null) await batch.checkpoint(batch.records[checkpointAt]).catch(() => {});
      throw error;
    }
  }

  return async (batch) => {
    const pause = pausing(batch.signal);
    for (const [index, record] of batch.records.entries()) {
      await pause();
      try {
        if (isStopping(batch)) throw batch.signal.reason;
        await handler(record, atRecord(batch, record));
      } catch (error) {
        await failed(batch, record, index, error);
      }
    }
    if (batch.last) await batch.checkpoint();
  };
}

function isStopping(batch: Batch<StreamRecord>): boolean {
  return !batch.held || batch.signal.aborted;
}
