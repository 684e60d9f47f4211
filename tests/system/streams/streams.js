import { createHash, randomUUID } from "node:crypto";
import { Agent } from "node:http";
import { join } from "node:path";
import { KinesisClient } from "@aws-sdk/client-kinesis";
import { NodeHttpHandler } from "@smithy/node-http-handler";
import { root } from "../../support/paths.js";
import { start } from "../../support/processes.js";
import { until } from "../../support/wait.js";

process.env.AWS_EC2_METADATA_DISABLED = "true";
process.env.AWS_SDK_JS_NODE_VERSION_SUPPORT_WARNING_DISABLED = "true";

export const KEYS = 500;

/** The SDK's default is HTTP/2, which kinesalite does not speak. */
export function kinesisClient(endpoint) {
  const requestHandler = new NodeHttpHandler({ httpAgent: new Agent({ keepAlive: true }) });
  const credentials = { accessKeyId: "fake", secretAccessKey: "fake" };
  return new KinesisClient({ endpoint, region: "us-east-1", credentials, requestHandler });
}

/** Starts shim.js with these options. */
export async function startKinesis(options = {}) {
  const server = start(process.execPath, [join(root, "tests/system/streams/shim.js"), JSON.stringify(options)]);
  const describe = () => `kinesalite to listen\n${server.output}`;
  const [, endpoint, http2, bare] = await until(describe, () =>
    server.output.match(/^(http:\S+)\n(https?:\S+)\n(\S+)\n/m),
  );
  return {
    endpoint,
    http2,
    bare,
    client: kinesisClient(endpoint),
    stop: server.kill,
    createStream: (shards, name = `stream-${randomUUID()}`) => new Stream(endpoint, name, http2).create(shards),
  };
}

export class Stream {
  /** How many numbered records have been written. */
  produced = 0;

  constructor(endpoint, name, http2) {
    Object.assign(this, { endpoint, name, http2 });
  }

  async call(operation, input = { StreamName: this.name }) {
    const headers = { "x-amz-target": `Kinesis_20131202.${operation}` };
    const response = await fetch(this.endpoint, { method: "POST", headers, body: JSON.stringify(input) });
    if (!response.ok) throw new Error(`${operation}: ${await response.text()}`);
    return response.json();
  }

  async summary() {
    return (await this.call("DescribeStreamSummary")).StreamDescriptionSummary;
  }

  async #change(operation, input) {
    await this.call(operation, { StreamName: this.name, ...input });
    await until("an active stream", async () => (await this.summary()).StreamStatus === "ACTIVE");
    return this;
  }

  create(ShardCount) {
    return this.#change("CreateStream", { ShardCount });
  }

  async delete() {
    await this.call("DeleteStream");
    await until("the stream to go", async () => !(await this.summary().catch(() => false)));
  }

  /** The open shards, in the order of their hash keys. */
  async open() {
    const shards = [];
    for (let page = await this.call("ListShards"); page; ) {
      shards.push(...page.Shards.filter((shard) => !shard.SequenceNumberRange.EndingSequenceNumber));
      page = page.NextToken && (await this.call("ListShards", { NextToken: page.NextToken }));
    }
    return shards.sort((a, b) => a.HashKeyRange.StartingHashKey - b.HashKeyRange.StartingHashKey);
  }

  async split(index) {
    const { ShardId, HashKeyRange } = (await this.open())[index];
    const middle = (BigInt(HashKeyRange.StartingHashKey) + BigInt(HashKeyRange.EndingHashKey)) / 2n;
    await this.#change("SplitShard", { ShardToSplit: ShardId, NewStartingHashKey: String(middle) });
  }

  async merge(index) {
    const [low, high] = (await this.open()).slice(index);
    await this.#change("MergeShards", { ShardToMerge: low.ShardId, AdjacentShardToMerge: high.ShardId });
  }

  async put(records) {
    const Records = records.map(([PartitionKey, data]) => ({
      PartitionKey,
      Data: Buffer.from(data).toString("base64"),
    }));
    await this.call("PutRecords", { StreamName: this.name, Records });
  }

  /** Writes the next numbers as text, padded to `bytes`. A number's key is its remainder by KEYS. */
  async produce(count, bytes = 0) {
    for (const end = this.produced + count; this.produced < end; ) {
      const numbers = Array.from({ length: Math.min(500, end - this.produced) }, (_, index) => this.produced + index);
      await this.put(numbers.map((number) => [`key-${number % KEYS}`, String(number).padEnd(bytes)]));
      this.produced += numbers.length;
    }
  }
}

const varint = (number) => (number < 128 ? [number] : [(number & 127) | 128, ...varint(number >> 7)]);
const field = (number, bytes) => [(number << 3) | 2, ...varint(Buffer.from(bytes).length), ...Buffer.from(bytes)];

/** An aggregate of the Kinesis Producer Library. Each part has `data`, and indexes `key` and optionally `hashKey`. */
export function aggregate({ keys, hashKeys = [], parts }) {
  const encode = ({ key, hashKey, data, tag }) => [
    ...(key === undefined ? [] : [8, ...varint(key)]),
    ...(hashKey === undefined ? [] : [16, ...varint(hashKey)]),
    ...field(3, data),
    ...(tag ? field(4, field(1, tag)) : []),
  ];
  const message = Buffer.from([
    ...keys.flatMap((key) => field(1, key)),
    ...hashKeys.flatMap((key) => field(2, key)),
    ...parts.flatMap((part) => field(3, encode(part))),
  ]);
  return Buffer.concat([Buffer.from("f3899ac2", "hex"), message, createHash("md5").update(message).digest()]);
}
