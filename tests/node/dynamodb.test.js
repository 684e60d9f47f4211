import assert from "node:assert/strict";
import { join } from "node:path";
import { after, before, describe, test } from "node:test";
import { DynamoDBDocumentClient } from "@aws-sdk/lib-dynamodb";
import { LeaseManager, StoreError, share } from "leasekit";
import { dynamodb } from "leasekit/dynamodb";
import { clientFor, startDynoxide, tableName } from "../support/dynoxide.js";
import { root } from "../support/paths.js";
import { fakeAws, run } from "../support/processes.js";
import { dynamoError, startProxy } from "../support/proxy.js";
import { startWorker } from "../support/share.js";
import { aborted, until } from "../support/wait.js";

const refuses = (client, table, kind, message) =>
  assert.rejects(share(dynamodb({ client, table }), { keys: ["a"] }, assert.fail), {
    constructor: StoreError,
    kind,
    message,
  });

describe("the DynamoDB store", { concurrency: true }, () => {
  let dynamo;
  before(async () => {
    dynamo = await startDynoxide();
  });
  after(() => dynamo.stop());

  test("goes through the user's middleware, changes nothing on the client, and decodes no page", async (t) => {
    const client = dynamo.client({ cacheMiddleware: true });
    const seen = [];
    const watch = (next, context) => async (args) => {
      const result = await next(args);
      seen.push({ name: context.commandName, input: args.input, output: result.output });
      return result;
    };
    client.middlewareStack.add(watch, { step: "initialize" });
    const [stack, table] = [client.middlewareStack.identify(), tableName()];
    const worker = startWorker(t, dynamodb({ client, table }), { keys: ["a"] });
    await worker.hold();
    await worker.stop();
    assert.deepEqual(client.middlewareStack.identify(), stack);
    assert.deepEqual(seen.find(({ name }) => name === "UpdateItemCommand").input.Key, { leaseKey: { S: "a" } });
    assert.equal(seen.findLast(({ name }) => name === "ScanCommand").output.Items, undefined);
    assert.equal((await dynamo.items(table)).length, 1);
  });

  test("takes a document client, and keeps attributes that it does not know", async (t) => {
    const extra = { M: { tags: { L: [{ N: "1.5" }, { BS: ["AA=="] }] } } };
    const required = { leaseCounter: { N: "0" }, ownerSwitchesSinceCheckpoint: { N: "0" } };
    const table = await dynamo.loadTable([
      { leaseKey: { S: "a" }, checkpoint: { S: "TRIM_HORIZON" }, ...required, extra },
    ]);
    const worker = startWorker(t, dynamodb({ client: DynamoDBDocumentClient.from(dynamo.client()), table }), {});
    await (await worker.hold()).prepare("1", new Uint8Array([0, 255]));
    await worker.stop();
    const [item] = await dynamo.items(table);
    assert.deepEqual([item.extra, item.pendingCheckpointState], [extra, { B: "AP8=" }]);
  });

  test("refuses a wrong key schema or table name, and writes nothing", async () => {
    const table = await dynamo.loadTable([], { key: "id" });
    await refuses(dynamo.client(), table, "invalid", /key schema \["id" \(S\)\].*"leaseKey"/);
    assert.deepEqual(await dynamo.items(table), []);
    await refuses(dynamo.client(), "my table", "invalid", /cannot name a DynamoDB table/);
  });

  test("uses a global table only from its home region", async (t) => {
    const [proxy, table] = [await startProxy(t, dynamo.endpoint), await dynamo.loadTable([])];
    proxy.intercept = async ({ operation, forward }) => {
      const { status, body } = await forward();
      if (operation !== "DescribeTable") return { status, body };
      const Table = { ...JSON.parse(body).Table, Replicas: [{ RegionName: "eu-west-1" }] };
      return { status, body: JSON.stringify({ Table }) };
    };
    const client = clientFor(proxy.endpoint);
    const start = (options) => share(dynamodb({ client, table, ...options }), { keys: ["a"] }, assert.fail);
    await assert.rejects(
      start({ homeRegion: "eu-west-1" }),
      /home region "eu-west-1", but the client is in "us-east-1"/,
    );
    assert.deepEqual(proxy.operations, []);
    await refuses(client, table, "invalid", /is a global table.*homeRegion/);
    await assert.rejects(start({ create: false }), /is a global table/);
    await assert.rejects(new LeaseManager(dynamodb({ client, table })).listLeases(), /is a global table/);
    assert.deepEqual(await dynamo.items(table), []);
    const worker = startWorker(t, dynamodb({ client, table, homeRegion: "us-east-1" }), { keys: ["a"] });
    assert.equal((await worker.hold()).key, "a");
  });

  for (const [missing, pattern] of [
    [/^AWS_(ACCESS|SECRET)/, /denied .*valid AWS credentials/],
    [/^AWS_REGION/, /invalid .*AWS region/],
  ]) {
    test(`names the cause when the environment lacks ${missing}`, async () => {
      const env = Object.fromEntries(Object.entries(fakeAws(dynamo.endpoint)).filter(([name]) => !missing.test(name)));
      const code = `
        const client = new (require("@aws-sdk/client-dynamodb").DynamoDBClient)();
        require("leasekit").share(require("leasekit/dynamodb").dynamodb({ client, table: "leases" }), {}, () => {})
          .catch((error) => console.log(error.kind, error.message));`;
      assert.match(await run(process.execPath, ["-e", code], { cwd: join(root, "tests"), env }), pattern);
    });
  }

  for (const denied of ["DescribeTable", "CreateTable", "Scan", "UpdateItem"]) {
    test(`names the missing permission for ${denied}`, async (t) => {
      const proxy = await startProxy(t, dynamo.endpoint);
      proxy.intercept = ({ operation, forward }) =>
        operation === denied ? dynamoError("AccessDeniedException", "not authorized") : forward();
      await refuses(clientFor(proxy.endpoint), tableName(), "denied", new RegExp(`allow dynamodb:${denied}`));
    });
  }

  for (const [fault, answer, message] of [
    ["cuts connections", "drop", /ECONNRESET.*check the endpoint/],
    ["never answers", "hang", /no answer in 5000 ms.*check the endpoint/],
  ]) {
    test(`waits at the start for an endpoint that ${fault}, and says so`, async (t) => {
      const proxy = await startProxy(t, dynamo.endpoint);
      const { intercept } = proxy;
      proxy.intercept = () => answer;
      const worker = startWorker(t, dynamodb({ client: clientFor(proxy.endpoint), table: tableName() }), {
        keys: ["a"],
      });
      assert.match(await until("a warning", () => worker.warnings[0]), message);
      proxy.intercept = intercept;
      await worker.hold();
      await worker.stop();
    });
  }

  test("gives up at the start on an endpoint that is not DynamoDB", async (t) => {
    const proxy = await startProxy(t, dynamo.endpoint);
    proxy.intercept = () => ({ status: 404, body: "<h1>Not found</h1>" });
    await refuses(clientFor(proxy.endpoint), tableName(), "unavailable", /HTTP 404.*Not found.*check the endpoint/);
  });

  test("acknowledges a checkpoint whose reply was lost and which the SDK sent again", async (t) => {
    const [proxy, table] = [await startProxy(t, dynamo.endpoint), tableName()];
    const worker = startWorker(t, dynamodb({ client: clientFor(proxy.endpoint), table }), { keys: ["a"] });
    const lease = await worker.hold();
    let dropped = 0;
    proxy.intercept = async ({ body, forward }) => {
      const answer = await forward();
      return body.includes("page-7") && dropped++ === 0 ? "drop" : answer;
    };
    await lease.checkpoint("page-7");
    assert.ok(dropped > 1 && lease.held);
    assert.equal((await dynamo.items(table))[0].leasekitCursor.S, "page-7");
    await worker.stop();
  });

  for (const [outage, answer, kind] of [
    ["silence", "hang", "unavailable"],
    ["throttling", dynamoError("ProvisionedThroughputExceededException", "slow down"), "throttled"],
  ]) {
    test(`${outage} ends holds on time, and the worker recovers by itself`, async (t) => {
      const proxy = await startProxy(t, dynamo.endpoint);
      const store = dynamodb({ client: clientFor(proxy.endpoint, { maxAttempts: 1 }), table: tableName() });
      const worker = startWorker(t, store, { keys: ["a"], leaseDurationMs: 4000 });
      const lease = await worker.hold();
      await lease.checkpoint("before");

      const { intercept } = proxy;
      proxy.intercept = () => answer;
      const deadline = performance.now() + 4000;
      const pending = assert.rejects(lease.checkpoint("during"), { reason: "expired" });
      await until("one lease duration", () => performance.now() > deadline);
      assert.equal(lease.held, false);
      assert.equal((await aborted(lease.signal)).reason, "expired");
      await pending;
      await until("a report", () =>
        worker.events.some(({ error }) => error instanceof StoreError && error.kind === kind),
      );

      proxy.intercept = intercept;
      const next = await worker.hold(1);
      assert.ok(next.token > lease.token);
      assert.match(next.cursor, /^(before|during)$/);
      await worker.stop();
    });
  }
});
