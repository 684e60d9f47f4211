import assert from "node:assert/strict";
import { test } from "node:test";
import { DynamoDBStreamsClient } from "@aws-sdk/client-dynamodb-streams";
import { memory } from "leasekit";
import { consume } from "leasekit/dynamodb-streams";
import { fakeAws } from "../../support/processes.js";
import { until } from "../../support/wait.js";
import { Changes } from "./changes.js";
import { startConsume } from "./multilang.js";

test("both hosts have DynamoDB Streams seek the second to start from", async (t) => {
  const [changes, from, stop] = [await Changes.start(t, 1), "2020-01-01T00:00:00.500Z", new AbortController()];
  const credentials = { accessKeyId: "fake", secretAccessKey: "fake" };
  const client = new DynamoDBStreamsClient({ endpoint: changes.endpoint, region: "us-east-1", credentials });
  t.after(() => stop.abort());
  const done = consume(memory(), { client, stream: changes.arn, from: new Date(from), signal: stop.signal }, () => {});
  startConsume(t, [changes.arn, "--store", "sqlite:leases.db", "--from", from], fakeAws(changes.endpoint));
  await until("two seeks", () => changes.soughtTimes.length >= 2);
  stop.abort();
  await done;
  assert.deepEqual(new Set(changes.soughtTimes), new Set([1_577_836_800]));
});
