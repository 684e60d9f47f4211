import { checkOptions, checkText, checkWholeNumber, isBytes, wrongType } from "../base/arguments.js";
import { toUtf8 } from "../base/platform.js";
import { now } from "../base/time.js";
import { kit } from "../engine/testing.js";
import { standIns } from "../stream/transport.js";

/** A stream that `consume` of `leasekit/kinesis` reads as it would read Kinesis, always by polling. */
export interface MemoryStream {
  /** Give this to `consume` in place of a `KinesisClient`, with any name for the stream. It needs no AWS SDK. */
  readonly client: { send(command: never, options?: never): unknown };
  /** Adds a record to the shard that its key hashes to, and returns its sequence number. */
  put(partitionKey: string, data: string | Uint8Array): string;
  /** The ids of the shards that take records, in order of their hash keys. */
  openShards(): string[];
  /** Closes a shard, and gives each half of its hash keys to a child. */
  split(shard: string): void;
  /** Closes two shards that are next to each other, and gives their hash keys to one child. */
  merge(shard: string, neighbour: string): void;
}

export function bytesOf(data: unknown): Uint8Array {
  if (isBytes(data)) return data;
  if (typeof data === "string") return toUtf8(data);
  throw wrongType("the data", data, "a string or a Uint8Array");
}

/** A Kinesis stream in memory, with one shard by default. */
export function memoryStream(options: { readonly shards?: number | undefined } = {}): MemoryStream {
  const { shards = 1 } = checkOptions("the options", options, ["shards"]);
  const count = checkWholeNumber("shards", shards, "a whole number");
  const stream = kit().checkRange((core) => core.start("memoryStream", count));
  const client = {
    send(): never {
      throw new TypeError("this client is only for consume; write records with the stream's put");
    },
  };
  standIns.set(client, async function* (call) {
    yield kit().call(() => stream.serve(now(), call));
  });
  return {
    client,
    put(partitionKey, data) {
      const [key, bytes] = [checkText("the partition key", partitionKey), bytesOf(data)];
      return kit().call(() => stream.put(now(), key, bytes));
    },
    openShards: () => kit().call(() => stream.openShards(now())),
    split(shard) {
      checkText("the shard", shard);
      kit().checkRange(() => stream.split(now(), shard));
    },
    merge(shard, neighbour) {
      for (const id of [shard, neighbour]) checkText("the shard", id);
      kit().checkRange(() => stream.merge(now(), shard, neighbour));
    },
  };
}
