import { randomUUID } from "node:crypto";
import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { DynamoDBClient } from "@aws-sdk/client-dynamodb";
import { root } from "./paths.js";
import { fakeAws, freePort, start } from "./processes.js";
import { until } from "./wait.js";

process.env.AWS_EC2_METADATA_DISABLED = "true";
process.env.AWS_SDK_JS_NODE_VERSION_SUPPORT_WARNING_DISABLED = "true";

const binary = join(root, `tests/node_modules/@dynoxide/${process.platform}-${process.arch}/dynoxide`);

export function clientFor(endpoint, options = {}) {
  const credentials = { accessKeyId: "fake", secretAccessKey: "fake" };
  return new DynamoDBClient({ endpoint, region: "us-east-1", credentials, ...options });
}

export function tableName() {
  return `leases-${randomUUID()}`;
}

/** The items of a file in tests/fixtures/kcl-rows. */
export function kclRows(file) {
  return JSON.parse(readFileSync(join(root, "tests/fixtures/kcl-rows", file), "utf8")).Items;
}

/**
 * Starts a DynamoDB-compatible server on loopback. Items go in and come out in DynamoDB's JSON, without the SDK.
 * One that keeps its tables in a `file` can be killed and started again, with `restart`.
 */
export async function startDynoxide({ file } = {}) {
  if (!existsSync(binary)) throw new Error(`${binary} is missing; run tests/setup`);
  for (let attempt = 1; ; attempt++) {
    const port = await freePort();
    const dynamo = connect(`http://127.0.0.1:${port}`);
    let server;
    const launch = () => {
      server = start(binary, ["--host", "127.0.0.1", "--port", String(port), ...(file ? ["--db-path", file] : [])]);
      return until("dynoxide to answer", () => !server.running || dynamo.call("ListTables", {}).catch(() => false));
    };
    await launch();
    const stop = () => server.kill();
    if (server.running) return { ...dynamo, process: server, stop, restart: () => stop().then(launch) };
    // Someone else can still bind the port by its number.
    if (attempt === 5) throw new Error(`dynoxide did not start:\n${server.output}`);
  }
}

function connect(endpoint) {
  async function call(operation, input) {
    const response = await fetch(endpoint, {
      method: "POST",
      body: JSON.stringify(input),
      headers: {
        "content-type": "application/x-amz-json-1.0",
        "x-amz-target": `DynamoDB_20120810.${operation}`,
        "x-amz-date": "20260101T000000Z",
        authorization:
          "AWS4-HMAC-SHA256 Credential=fake/20260101/us-east-1/dynamodb/aws4_request, SignedHeaders=host, Signature=0",
      },
    });
    if (!response.ok) throw new Error(`${operation}: ${await response.text()}`);
    return response.json();
  }

  /** Makes a table that holds `items`, and returns its name. */
  async function loadTable(items = [], { key = "leaseKey" } = {}) {
    const TableName = tableName();
    await call("CreateTable", {
      TableName,
      KeySchema: [{ AttributeName: key, KeyType: "HASH" }],
      AttributeDefinitions: [{ AttributeName: key, AttributeType: "S" }],
      BillingMode: "PAY_PER_REQUEST",
    });
    for (const Item of items) await call("PutItem", { TableName, Item });
    return TableName;
  }

  async function items(TableName) {
    const found = [];
    let ExclusiveStartKey;
    do {
      const page = await call("Scan", { TableName, ExclusiveStartKey, ConsistentRead: true });
      found.push(...page.Items);
      ExclusiveStartKey = page.LastEvaluatedKey;
    } while (ExclusiveStartKey);
    return found;
  }

  return {
    endpoint,
    env: fakeAws(endpoint),
    client: (options) => clientFor(endpoint, options),
    call,
    loadTable,
    items,
  };
}
