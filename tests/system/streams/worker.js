// The twin of `leasekit consume`. Arguments: stream, table, worker name, lease duration in ms, "lines" or "counts",
// and perhaps --heartbeats and --fan-out. A DynamoDB ARN means DynamoDB Streams.
import { writeSync } from "node:fs";
import { DynamoDBClient } from "@aws-sdk/client-dynamodb";
import { DynamoDBStreamsClient } from "@aws-sdk/client-dynamodb-streams";
import { KinesisClient } from "@aws-sdk/client-kinesis";
import { NodeHttpHandler } from "@smithy/node-http-handler";
import { dynamodb } from "leasekit/dynamodb";
import * as changes from "leasekit/dynamodb-streams";
import { consume } from "leasekit/kinesis";

const [stream, table, worker, duration, output] = process.argv.slice(2);
const stop = new AbortController();
process.on("SIGTERM", () => stop.abort());

const store = dynamodb({ client: new DynamoDBClient(), table });
const [heartbeats, fansOut] = ["--heartbeats", "--fan-out"].map((flag) => process.argv.includes(flag));
const logger = { warn: console.error, info: console.error };
const options = { stream, worker, leaseDurationMs: Number(duration), heartbeats, signal: stop.signal, logger };
const print = (records, describe) =>
  writeSync(
    1,
    output === "counts" ? `${records.length}\n` : records.map((it) => `${JSON.stringify(describe(it))}\n`).join(""),
  );

if (stream.includes(":dynamodb:")) {
  const read = changes.eachShard(async (shard) => {
    for await (const { records } of shard) print(records, (change) => change.newImage);
  });
  await changes.consume(store, { ...options, client: new DynamoDBStreamsClient() }, read);
} else {
  const client = new KinesisClient(
    fansOut ? { endpoint: process.env.KINESIS_HTTP2 } : { requestHandler: new NodeHttpHandler() },
  );
  await consume(store, { ...options, client, fanOut: fansOut ? "app" : undefined }, ({ records }) => {
    print(records, ({ data }) => ({ data: Buffer.from(data).toString("base64") }));
  });
}
