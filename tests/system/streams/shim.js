// kinesalite on loopback, behind what it lacks: ChildShards, shard filters, paged listings, ARNs, lag, and iterators at
// a time after the last record, and fan-out. Its argument is JSON: `childShards` (true), `faultRate` (0) of polls that
// are throttled, expired or empty, `tls` for HTTP/2, and the options of fan-out.js. It prints its endpoints for HTTP/1.1
// and HTTP/2, and kinesalite's own.

import { once } from "node:events";
import { createServer } from "node:http";
import { createServer as createHttp2Server, createSecureServer } from "node:http2";
import { json } from "node:stream/consumers";
import kinesalite from "kinesalite";
import { random } from "../../support/random.js";
import { fanOut } from "./fan-out.js";
import "./quicken.js";

const { childShards = true, faultRate = 0, tls, ...options } = JSON.parse(process.argv[2] ?? "{}");
const PAGE_SHARDS = 3;
const CONTENT_TYPE = "application/x-amz-json-1.1";

async function listen(server, scheme = "http") {
  // The default of five seconds races with clients that reuse a connection.
  server.keepAliveTimeout = 600_000;
  await once(server.listen(0, "127.0.0.1"), "listening");
  return `${scheme}://127.0.0.1:${server.address().port}`;
}

const inner = await listen(kinesalite({ createStreamMs: 0, updateStreamMs: 0, deleteStreamMs: 0, shardLimit: 1000 }));

async function call(operation, input) {
  const headers = {
    "content-type": CONTENT_TYPE,
    "x-amz-target": `Kinesis_20131202.${operation}`,
    "x-amz-date": "20260101T000000Z",
    authorization: "AWS4-HMAC-SHA256 Credential=fake, SignedHeaders=host, Signature=0",
  };
  const response = await fetch(inner, { method: "POST", headers, body: JSON.stringify(input) });
  const output = JSON.parse((await response.text()) || "{}");
  if (!response.ok) throw output;
  return output;
}

const pack = (value) => Buffer.from(JSON.stringify(value)).toString("base64");
const unpack = (token) => JSON.parse(Buffer.from(token, "base64"));
const parentsOf = (shard) => [shard.ParentShardId, shard.AdjacentParentShardId].filter(Boolean);

const FILTERS = {
  AT_LATEST: (shard) => !shard.SequenceNumberRange.EndingSequenceNumber,
  AT_TRIM_HORIZON: (shard) => parentsOf(shard).length === 0,
};

let lastRead = Promise.resolve();

/** One page at a time, and none for a client that has gone. Otherwise a busy machine completes no page in time. */
function readInTurn(input, socket) {
  const page = lastRead.then(() => (socket.destroyed ? Promise.reject({}) : call("GetRecords", input)));
  lastRead = page.catch(() => {});
  return page;
}

const operations = {
  async ListShards({ NextToken, ...input }) {
    const { StreamName, ShardFilter, first = 0 } = NextToken ? unpack(NextToken) : input;
    const shards = (await call("ListShards", { StreamName })).Shards.filter(FILTERS[ShardFilter?.Type] ?? Boolean);
    const end = first + PAGE_SHARDS;
    const next = end < shards.length ? pack({ StreamName, ShardFilter, first: end }) : undefined;
    return { Shards: shards.slice(first, end), NextToken: next };
  },

  async GetShardIterator({ Timestamp = 0, ...input }) {
    if (input.ShardIteratorType === "AT_TIMESTAMP") input.ShardIteratorType = "TRIM_HORIZON";
    const { ShardIterator } = await call("GetShardIterator", input);
    return { ShardIterator: pack([input.StreamName, input.ShardId, Timestamp, ShardIterator]) };
  },

  async GetRecords({ ShardIterator, Limit = 10_000 }, socket, rate = faultRate) {
    const fault = Math.floor((3 * random()) / rate);
    if (fault === 0) throw { __type: "ProvisionedThroughputExceededException", message: "Rate exceeded for shard." };
    if (fault === 1) throw { __type: "ExpiredIteratorException", message: "Iterator expired." };
    if (fault === 2) return { Records: [], NextShardIterator: ShardIterator, MillisBehindLatest: 1000 };

    const [StreamName, shardId, since, iterator] = unpack(ShardIterator);
    const page = await readInTurn({ ShardIterator: iterator, Limit }, socket);
    const last = page.Records[Limit - 1];
    page.MillisBehindLatest = last ? Math.max(1, Math.round(Date.now() - last.ApproximateArrivalTimestamp * 1000)) : 0;
    page.Records = page.Records.filter((record) => record.ApproximateArrivalTimestamp >= since);
    if (page.NextShardIterator) {
      page.NextShardIterator = pack([StreamName, shardId, since, page.NextShardIterator]);
    } else if (childShards) {
      page.ChildShards = (await call("ListShards", { StreamName })).Shards.filter((shard) =>
        parentsOf(shard).includes(shardId),
      ).map((shard) => ({ ShardId: shard.ShardId, ParentShards: parentsOf(shard), HashKeyRange: shard.HashKeyRange }));
    }
    return page;
  },
};

const pushing = fanOut(operations, options);
Object.assign(operations, pushing.operations);

async function serve(request, response) {
  const answer = (status, output) =>
    response.writeHead(status, { "content-type": CONTENT_TYPE }).end(JSON.stringify(output));
  try {
    const operation = request.headers["x-amz-target"].split(".")[1];
    const { StreamARN, ...input } = await json(request);
    if (StreamARN) input.StreamName = StreamARN.split("/")[1];
    if (operation === "SubscribeToShard") return await pushing.subscribe(input, response);
    answer(200, await (operations[operation]?.(input, request.socket) ?? call(operation, input)));
    if (/^(Put|Split|Merge)/.test(operation)) pushing.wrote();
  } catch (error) {
    if (error.__type) answer(400, error);
    else answer(500, { __type: "InternalFailure", message: String(error) });
  }
}
const http2 = tls ? listen(createSecureServer(tls, serve), "https") : listen(createHttp2Server(serve));
console.log(`${await listen(createServer(serve))}\n${await http2}\n${inner}`);
