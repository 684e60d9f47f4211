// Fan-out and DynamoDB Streams on the wire of a server that others wrote.
import assert from "node:assert/strict";
import { join } from "node:path";
import { after, describe, test } from "node:test";
import { CreateTableCommand, DeleteItemCommand, PutItemCommand, UpdateTableCommand } from "@aws-sdk/client-dynamodb";
import { DynamoDBStreamsClient } from "@aws-sdk/client-dynamodb-streams";
import { CreateStreamCommand, PutRecordCommand } from "@aws-sdk/client-kinesis";
import { marshall, unmarshall } from "@aws-sdk/util-dynamodb";
import { memory } from "leasekit";
import * as changes from "leasekit/dynamodb-streams";
import { consume } from "leasekit/kinesis";
import { clientFor } from "../../support/dynoxide.js";
import { command, scratch } from "../../support/paths.js";
import { fakeAws, freePort, start } from "../../support/processes.js";
import { until } from "../../support/wait.js";
import { python } from "./multilang.js";
import { kinesisClient } from "./streams.js";

const [port, cwd] = [await freePort(), scratch()];
const endpoint = `http://127.0.0.1:${port}`;
// At its start it would clean up containers through Docker's socket.
const env = { DOCKER_HOST: `unix://${cwd}/none.sock`, BIND_HOST: "127.0.0.1", GATEWAY_PORT: port, TMPDIR: cwd };
const server = start(join(python, "bin/ministack"), [], {
  cwd,
  env: { ...fakeAws(), ...env, SFTP_ENABLED: 0, IOT_MTLS_ENABLED: 0 },
});
after(server.kill);
await until(
  () => `ministack\n${server.output}`,
  () => fetch(`${endpoint}/_ministack/health`).then(Boolean, () => false),
);

function printed(t, args) {
  const worker = start(command, ["consume", ...args], { cwd: scratch(), env: fakeAws(endpoint) });
  t.after(worker.kill);
  const lines = () => worker.output.match(/^\{.*\n/gm)?.map(JSON.parse) ?? [];
  return {
    worker,
    lines: (count) =>
      until(
        () => worker.output,
        () => lines().length >= count && lines(),
      ),
  };
}

describe("on ministack", { concurrency: true }, () => {
  test("both hosts read with fan-out", async (t) => {
    const [client, stop, seen] = [kinesisClient(endpoint), new AbortController(), []];
    const put = (text) =>
      client.send(new PutRecordCommand({ StreamName: "clicks", PartitionKey: "a", Data: Buffer.from(text) }));
    await client.send(new CreateStreamCommand({ StreamName: "clicks", ShardCount: 1 }));
    await put("early");
    const rust = printed(t, ["clicks", "--fan-out", "rust"]);
    const done = consume(memory(), { client, stream: "clicks", fanOut: "node", signal: stop.signal }, ({ records }) => {
      seen.push(...records.map(({ data }) => Buffer.from(data).toString()));
    });
    t.after(() => stop.abort());
    await Promise.all([rust.lines(1), until("a record", () => seen.length === 1)]);
    await put("late");
    await until("two records", () => seen.length === 2);
    stop.abort();
    await done;
    assert.deepEqual([seen, (await rust.lines(2)).map(({ data }) => atob(data))], Array(2).fill(["early", "late"]));
  });

  test("both hosts read a table's changes, to the end of its stream", async (t) => {
    const [dynamo, TableName] = [clientFor(endpoint), "orders"];
    const { TableDescription } = await dynamo.send(
      new CreateTableCommand({
        TableName,
        KeySchema: [{ AttributeName: "id", KeyType: "HASH" }],
        AttributeDefinitions: [{ AttributeName: "id", AttributeType: "S" }],
        BillingMode: "PAY_PER_REQUEST",
        StreamSpecification: { StreamEnabled: true, StreamViewType: "NEW_AND_OLD_IMAGES" },
      }),
    );
    const bytes = new Uint8Array([0, 255]);
    const first = { id: "ü", B: "text", total: 1.5, deep: { list: [bytes, null, true] }, set: new Set([bytes]) };
    const second = { id: "ü", total: 2 };
    for (const item of [first, second]) await dynamo.send(new PutItemCommand({ TableName, Item: marshall(item) }));
    await dynamo.send(new DeleteItemCommand({ TableName, Key: marshall({ id: "ü" }) }));

    const [rust, seen] = [printed(t, [TableDescription.TableArn]), []];
    const client = new DynamoDBStreamsClient({ endpoint, region: "us-east-1", credentials: dynamo.config.credentials });
    const handler = changes.eachRecord(({ eventName, keys, oldImage, newImage }) => {
      seen.push([eventName, ...[keys, oldImage, newImage].map((item) => item && unmarshall(item))]);
    });
    const ended = assert.rejects(changes.consume(memory(), { client, stream: TableName }, handler), {
      kind: "missingStream",
      message: /is disabled, and has been read to its end/,
    });
    await until("three changes", () => seen.length === 3);
    assert.deepEqual(seen, [
      ["INSERT", { id: "ü" }, undefined, first],
      ["MODIFY", { id: "ü" }, first, second],
      ["REMOVE", { id: "ü" }, second, undefined],
    ]);
    assert.deepEqual((await rust.lines(3))[1].record.dynamodb.NewImage, marshall(second));
    await dynamo.send(new UpdateTableCommand({ TableName, StreamSpecification: { StreamEnabled: false } }));
    await ended;
    assert.equal((await rust.worker.exited).code, 1);
  });
});
