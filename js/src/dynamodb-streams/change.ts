/** A record of DynamoDB Streams, decoded. */

import { fromUtf8 } from "../base/platform.js";
import type { KinesisRecord, StreamRecord } from "../stream/batch.js";

/** A value as the AWS SDK has it, with binary data as bytes. */
export type AttributeValue =
  | { S: string }
  | { N: string }
  | { B: Uint8Array }
  | { BOOL: boolean }
  | { NULL: boolean }
  | { SS: string[] }
  | { NS: string[] }
  | { BS: Uint8Array[] }
  | { L: AttributeValue[] }
  | { M: Item };

/** Attributes by name. `unmarshall` from `@aws-sdk/util-dynamodb` makes plain values of them. */
export type Item = { [name: string]: AttributeValue };

/** One change of one item. */
export interface Change extends StreamRecord {
  /** What happened to the item. */
  readonly eventName: "INSERT" | "MODIFY" | "REMOVE";
  /** Names this change for good. */
  readonly eventId: string;
  /** The item's primary key. */
  readonly keys: Item;
  /** The item after the change, if it exists and the stream keeps that. */
  readonly newImage: Item | undefined;
  /** The item before the change, likewise. */
  readonly oldImage: Item | undefined;
  /** `dynamodb.amazonaws.com` if the item's time to live removed it. */
  readonly principalId: string | undefined;
  /** When it was made, in milliseconds from the Unix epoch, rounded down to a second. */
  readonly arrivedAtMs: number;
}

const bytes = (base64: unknown): Uint8Array => new Uint8Array(Buffer.from(String(base64), "base64"));

function decodeBinary(value: AttributeValue): void {
  if ("B" in value) value.B = bytes(value.B);
  else if ("BS" in value) value.BS = value.BS.map(bytes);
  else if ("L" in value) value.L.forEach(decodeBinary);
  else if ("M" in value) Object.values(value.M).forEach(decodeBinary);
}

export function decode({ stream, shard, sequenceNumber, arrivedAtMs, data }: KinesisRecord): Change {
  const { eventName, eventID: eventId, userIdentity, dynamodb } = JSON.parse(fromUtf8(data));
  const { Keys: keys, NewImage: newImage, OldImage: oldImage } = dynamodb;
  for (const item of [keys, newImage, oldImage]) if (item) decodeBinary({ M: item });
  const principalId = userIdentity?.PrincipalId;
  return { stream, shard, sequenceNumber, arrivedAtMs, eventName, eventId, keys, newImage, oldImage, principalId };
}
