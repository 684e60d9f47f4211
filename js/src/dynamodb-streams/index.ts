/** Consuming DynamoDB Streams. This folder may use `stream` and the layers below that. */

import type * as Sdk from "@aws-sdk/client-dynamodb-streams";
import { checkClient } from "../base/aws.js";
import { missingDriver } from "../base/peer.js";
import type { Store } from "../store/types.js";
import type { BatchHandler } from "../stream/batch.js";
import { consumeFrom } from "../stream/consume.js";
import type { ShardHandler } from "../stream/each-shard.js";
import type { ConsumeOptions as KinesisOptions } from "../stream/options.js";
import { readInput, respond, type Transport } from "../stream/transport.js";
import { type Change, decode } from "./change.js";

export type { Batch, BatchHandler, KinesisRecord, LastBatch, StreamRecord } from "../stream/batch.js";
export type { EachRecordOptions, RecordHandler } from "../stream/each-record.js";
export { eachRecord } from "../stream/each-record.js";
export type { ShardHandler, ShardHold } from "../stream/each-shard.js";
export { eachShard } from "../stream/each-shard.js";
export type { KinesisErrorKind, Lag, Notice, NoticeKind } from "../stream/events.js";
export { KinesisError } from "../stream/events.js";
export type { AttributeValue, Change, Item } from "./change.js";

/** How a consumer of changes is set up. */
export interface ConsumeOptions extends Omit<KinesisOptions, "client" | "stream" | "fanOut" | "skipForeignParts"> {
  /** Your `DynamoDBStreamsClient`, from version 3 of the AWS SDK. It is never changed or closed. */
  readonly client: { send(command: never, options?: never): unknown };
  /** A stream's ARN, or a table's name or ARN for its newest stream. An array means the adapter's multi-stream keys. */
  readonly stream: string | readonly string[];
}

const SDK = "@aws-sdk/client-dynamodb-streams";

function loadSdk(): typeof Sdk {
  try {
    return require("@aws-sdk/client-dynamodb-streams");
  } catch (cause) {
    throw missingDriver("leasekit/dynamodb-streams", SDK, SDK, cause);
  }
}

function connect(client: unknown): Transport {
  const sdk = loadSdk();
  checkClient(client, "DynamoDB Streams", `a DynamoDBStreamsClient from ${SDK}`);
  const isForeign = !(client instanceof sdk.DynamoDBStreamsClient);
  return async function* ({ operation, body }, signal) {
    yield await respond(client, sdk, operation, readInput(body), { isForeign, signal });
  };
}

/**
 * Joins the fleet that reads a table's changes. It works as `consume` of `leasekit/kinesis` does, and also rejects with
 * a `KinesisError` once a disabled stream has been read to its end.
 *
 * @example
 * await consume(store, { client, stream: "orders" }, async ({ records }) => {
 *   for (const { newImage } of records) if (newImage) await index(unmarshall(newImage));
 * });
 */
export function consume(
  store: Store,
  options: ConsumeOptions,
  handler: BatchHandler<Change> | ShardHandler<Change>,
): Promise<void> {
  return consumeFrom({ isDynamodb: true, connect, decode }, store, options, handler);
}
