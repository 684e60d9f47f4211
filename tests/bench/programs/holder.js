// A worker that only holds leases, with default settings. Argument: the table.
import { once } from "node:events";
import { DynamoDBClient } from "@aws-sdk/client-dynamodb";
import { share } from "leasekit";
import { dynamodb } from "leasekit/dynamodb";

const store = dynamodb({ client: new DynamoDBClient(), table: process.argv[2] });
const onEvent = ({ kind, key }) => kind === "lost" && console.log(`@ lost ${key}`);
await share(store, { onEvent }, async (lease) => {
  console.log(`@ start ${lease.key}`);
  await once(lease.signal, "abort");
});
