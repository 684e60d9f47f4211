/** Consuming Kinesis. This folder may use `stream` and the layers below that. */

import type { Store } from "../store/types.js";
import type { BatchHandler } from "../stream/batch.js";
import { consumeFrom } from "../stream/consume.js";
import type { ShardHandler } from "../stream/each-shard.js";
import type { ConsumeOptions } from "../stream/options.js";
import { connect } from "./client.js";

export type { Batch, BatchHandler, KinesisRecord, LastBatch, StreamRecord } from "../stream/batch.js";
export type { EachRecordOptions, RecordHandler } from "../stream/each-record.js";
export { eachRecord } from "../stream/each-record.js";
export type { ShardHandler, ShardHold } from "../stream/each-shard.js";
export { eachShard } from "../stream/each-shard.js";
export type { KinesisErrorKind, Lag, Notice, NoticeKind } from "../stream/events.js";
export { KinesisError } from "../stream/events.js";
export type { ConsumeOptions } from "../stream/options.js";

/**
 * Joins the fleet that reads a stream, and runs `handler` on the batches of each shard that this worker holds, one at
 * a time per shard. Give each application a store of its own.
 *
 * It resolves after a clean stop, when `options.signal` aborts. It rejects with a `TypeError` or `RangeError` for a
 * wrong option, with a `StoreError` if the store is unusable from the start, and with a `KinesisError` if a stream is
 * unusable from the start or is not the table's, or the last one is deleted. Other failures are waited out.
 *
 * @example
 * await consume(store, { client, stream: "clicks", from: "oldest" }, async ({ records }) => {
 *   await save(records.map((record) => record.data));
 * });
 */
export function consume(store: Store, options: ConsumeOptions, handler: BatchHandler | ShardHandler): Promise<void> {
  return consumeFrom({ isDynamodb: false, connect, decode: (record) => record }, store, options, handler);
}
