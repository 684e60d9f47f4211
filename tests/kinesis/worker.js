// The twin of `leasekit consume`. Arguments: stream, table, worker name, lease duration in ms, "lines" or "counts",
// and perhaps --heartbeats.
import { writeSync } from "node:fs";
import { DynamoDBClient } from "@aws-sdk/client-dynamodb";
import { KinesisClient } from "@aws-sdk/client-kinesis";
import { NodeHttpHandler } from "@smithy/node-http-handler";
import { dynamodb } from "leasekit/dynamodb";
import { consume } from "leasekit/kinesis";

const [stream, table, worker, duration, output] = process.argv.slice(2);
const stop = new AbortController();
process.on("SIGTERM", () => stop.abort());

const store = dynamodb({ client: new DynamoDBClient(), table });
const client = new KinesisClient({ requestHandler: new NodeHttpHandler() });
const logger = { warn: console.error, info: console.error };
const options = { client, stream, worker, leaseDurationMs: Number(duration), signal: stop.signal, logger };
const line = ({ data }) => `${JSON.stringify({ data: Buffer.from(data).toString("base64") })}\n`;
await consume(store, { ...options, heartbeats: process.argv.includes("--heartbeats") }, ({ records }) => {
  writeSync(1, output === "counts" ? `${records.length}\n` : records.map(line).join(""));
});
