// A DynamoDB stream on loopback, with what the local servers lack: rollovers, splits, paged listings and empty pages.

import { once } from "node:events";
import { createServer } from "node:http";
import { json } from "node:stream/consumers";
import { random } from "../../support/random.js";
import { KEYS } from "./streams.js";

const TABLE = "arn:aws:dynamodb:us-east-1:123456789012:table/orders";

export class Changes {
  name = TABLE;
  arn = `${TABLE}/stream/2026-03-01T09:00:00.000`;
  produced = 0;
  soughtTimes = [];
  #shards = [];
  #server = createServer(async (request, response) => {
    const output = this[request.headers["x-amz-target"].split(".")[1]](await json(request));
    response.writeHead(200, { "content-type": "application/x-amz-json-1.0" }).end(JSON.stringify(output));
  });

  static async start(t, count) {
    const changes = new Changes();
    for (let index = 0; index < count; index++)
      changes.#add(undefined, (index * KEYS) / count, ((index + 1) * KEYS) / count);
    changes.#server.keepAliveTimeout = 600_000;
    await once(changes.#server.listen(0, "127.0.0.1"), "listening");
    t.after(() => changes.#server.close().closeAllConnections());
    changes.endpoint = `http://127.0.0.1:${changes.#server.address().port}`;
    return changes;
  }

  #add(parent, low, high) {
    const id = `shardId-${String(Date.now()).padStart(20, "0")}-${String(this.#shards.length).padStart(8, "0")}`;
    this.#shards.push({ id, parent, low, high, first: this.produced, records: [] });
  }

  #close(index) {
    return Object.assign(this.#shards.filter((shard) => !shard.isClosed)[index], { isClosed: true });
  }

  split(index) {
    const { id, low, high } = this.#close(index);
    this.#add(id, low, (low + high) / 2);
    this.#add(id, (low + high) / 2, high);
  }

  rollOver(index) {
    const { id, low, high } = this.#close(index);
    this.#add(id, low, high);
  }

  async produce(count) {
    for (const end = this.produced + count; this.produced < end; this.produced++) {
      const key = this.produced % KEYS;
      const Keys = { key: { S: `key-${key}` } };
      const dynamodb = {
        Keys,
        NewImage: { ...Keys, number: { N: String(this.produced) } },
        SequenceNumber: String(10n ** 20n + BigInt(this.produced)),
        ApproximateCreationDateTime: Math.floor(Date.now() / 1000),
        StreamViewType: "NEW_IMAGE",
        SizeBytes: 30,
      };
      const shard = this.#shards.find(({ isClosed, low, high }) => !isClosed && low <= key && key < high);
      shard.records.push({ eventID: `event-${this.produced}`, eventName: "MODIFY", dynamodb });
    }
  }

  ListStreams() {
    return { Streams: [{ StreamArn: this.arn }] };
  }

  DescribeStream({ ExclusiveStartShardId = "", ShardFilter }) {
    const isWanted = ({ id, parent }) => id > ExclusiveStartShardId && (!ShardFilter || parent === ShardFilter.ShardId);
    const page = this.#shards.filter(isWanted).slice(0, 3);
    const Shards = page.map(({ id, parent, first, isClosed }) => ({
      ShardId: id,
      ParentShardId: parent,
      SequenceNumberRange: {
        StartingSequenceNumber: String(10n ** 20n + BigInt(first)),
        EndingSequenceNumber: isClosed ? "9".repeat(21) : undefined,
      },
    }));
    const about = {
      StreamArn: this.arn,
      StreamStatus: "ENABLED",
      TableName: "orders",
      CreationRequestDateTime: 1772355600,
    };
    return { StreamDescription: { ...about, Shards, LastEvaluatedShardId: page[2]?.id } };
  }

  GetShardIterator({ ShardId, ShardIteratorType, SequenceNumber, Timestamp }) {
    const at = this.#shards.findIndex(({ id }) => id === ShardId);
    if (ShardIteratorType === "AT_TIMESTAMP") {
      this.soughtTimes.push(Timestamp);
      const earlier = this.#shards[at].records.filter(
        ({ dynamodb }) => dynamodb.ApproximateCreationDateTime < Timestamp,
      );
      return { ShardIterator: `${at}/${earlier.length}` };
    }
    const sought = this.#shards[at].records.findIndex(({ dynamodb }) => dynamodb.SequenceNumber === SequenceNumber);
    return { ShardIterator: `${at}/${ShardIteratorType === "AT_SEQUENCE_NUMBER" ? sought : sought + 1}` };
  }

  GetRecords({ ShardIterator, Limit = 1000 }) {
    if (random() < 0.2) return { Records: [], NextShardIterator: ShardIterator };
    const [at, first] = ShardIterator.split("/").map(Number);
    const { records, isClosed } = this.#shards[at];
    const end = Math.min(first + Limit, records.length);
    const hasEnded = isClosed && end === records.length;
    return { Records: records.slice(first, end), NextShardIterator: hasEnded ? undefined : `${at}/${end}` };
  }
}
