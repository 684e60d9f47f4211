// A worker that only holds leases, with default settings. Arguments: the table, and "heartbeats" or "short".
import { once } from "node:events";
import { DynamoDBClient } from "@aws-sdk/client-dynamodb";
import { share } from "leasekit";
import { dynamodb } from "leasekit/dynamodb";

const store = dynamodb({ client: new DynamoDBClient(), table: process.argv[2] });
const onEvent = ({ kind, key }) => kind === "lost" && console.log(`@ lost ${key}`);
await share(store, { onEvent, heartbeats: process.argv[3] === "heartbeats" }, async (lease) => {
  console.log(`@ start ${lease.key}`);
  await once(lease.signal, "abort");
  console.log(`@ end ${lease.key}`);
});
