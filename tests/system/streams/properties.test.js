import assert from "node:assert/strict";
import { once } from "node:events";
import { writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { after, describe, test } from "node:test";
import { startDynoxide, tableName } from "../../support/dynoxide.js";
import { command, scratch } from "../../support/paths.js";
import { run, start } from "../../support/processes.js";
import { dynamoError, startProxy } from "../../support/proxy.js";
import { environment } from "./fleet.js";
import { processor, startConsume } from "./multilang.js";
import { startKinesis } from "./streams.js";

const [dynamo, kinesis] = await Promise.all([startDynoxide(), startKinesis()]);
after(() => Promise.all([dynamo.stop(), kinesis.stop()]));

const scripted = [process.execPath, processor("scripted.js")];
const checkpoints = async (table) => (await dynamo.items(table)).map((row) => row.checkpoint.S);

/** A loopback server that keeps each request, and gives `answer` to all. */
async function startServer(t, status, answer) {
  const requests = [];
  const server = createServer(async (request, response) => {
    requests.push(await text(request));
    response.writeHead(status).end(answer);
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  t.after(() => server.close().closeAllConnections());
  return { requests, endpoint: `http://127.0.0.1:${server.address().port}` };
}

describe("a properties file", { concurrency: 3 }, () => {
  const lines = (stream, table) => [
    "# Grüße",
    `executableName = ${scripted.join(" ")} \\`,
    "    heard none",
    "streamName = another",
    `streamArn: arn:aws:kinesis:us-east-5:000000000000:stream/${stream}  `,
    `applicationName ${table}`,
    "AWSCredentialsProvider = DefaultAWSCredentialsProviderChain",
    "! Another comment",
    "workerId =",
    "callProcessRecordsEvenForEmptyRecordList=TRUE",
    "logWarningForTaskAfterMillis = 1",
    "metricsLevel=NONE",
  ];
  function withFile(t, content, env = {}) {
    const cwd = scratch();
    writeFileSync(join(cwd, "kcl.properties"), content);
    return startConsume(t, ["--properties", "kcl.properties"], { ...environment(dynamo, kinesis), ...env }, cwd);
  }

  /** Starts on a stream of three records. `more(table)` gives further lines. */
  async function startWith(t, more, env) {
    const [stream, table] = [await kinesis.createStream(1), tableName()];
    await stream.produce(3);
    const all = [
      ...lines(stream.name, table),
      "initialPositionInStream = TRIM_HORIZON",
      "maxRecords = 5",
      ...more(table),
    ];
    const worker = withFile(t, all.join("\n"), env);
    const reads = () => worker.until("records", () => worker.heard().some(({ records }) => records?.length));
    return Object.assign(worker, { table, reads });
  }

  /** Proxies for both services, and the key and region with which each was called. */
  async function watchSigners(t) {
    const signers = {};
    const endpoints = [];
    for (const [key, { endpoint }] of Object.entries({ kinesisEndpoint: kinesis, dynamoDBEndpoint: dynamo })) {
      const proxy = await startProxy(t, endpoint);
      proxy.intercept = ({ headers, forward }) => {
        const [, id, region, service] = headers.authorization.match(/Credential=(\w+)\/\d+\/([\w-]+)\/(\w+)/);
        signers[service] = `${id} ${region}`;
        return forward();
      };
      endpoints.push(`${key} = ${proxy.endpoint}`);
    }
    return { signers, endpoints };
  }

  for (const [saved, encode] of Object.entries({
    "in UTF-8": (lines) => lines.join("\n"),
    "in Latin-1 with CRLF": (lines) => Buffer.from(lines.join("\r\n"), "latin1"),
    "in UTF-16": (lines) => Buffer.from(`\ufeff${lines.slice(1).join("\r\n")}`, "utf16le"),
  })) {
    test(`${saved} runs with KCL's defaults, and names the keys without effect`, async (t) => {
      const [stream, table] = [await kinesis.createStream(1), tableName()];
      const worker = withFile(t, encode(lines(stream.name, table)));
      await worker.until("an empty batch", () => worker.heard().some(({ records }) => records?.length === 0));
      assert.deepEqual(await checkpoints(table), ["LATEST"]);
      assert(await stream.call("DescribeStreamConsumer", { StreamName: stream.name, ConsumerName: table }));
      assert.match(worker.output, /no effect in leasekit: \["logWarningForTaskAfterMillis", "metricsLevel"\]/);
    });
  }

  for (const [kinesisKey, dynamoKey] of [
    ["kinesisEndpoint", "dynamoDBEndpoint"],
    ["kinesisClient.endpointOverride", "dynamoDbClient.endpointOverride"],
  ]) {
    test(`wins over the AWS variables with ${dynamoKey}`, async (t) => {
      const { endpoint, requests } = await startServer(t, 500, "");
      const env = {
        AWS_ENDPOINT_URL: endpoint,
        AWS_ENDPOINT_URL_DYNAMODB: endpoint,
        AWS_ENDPOINT_URL_KINESIS: endpoint,
      };
      const worker = await startWith(
        t,
        () => [`${kinesisKey} = ${kinesis.endpoint}`, `${dynamoKey} = ${dynamo.endpoint}`],
        env,
      );
      await worker.reads();
      assert.deepEqual([requests, await checkpoints(worker.table)], [[], ["TRIM_HORIZON"]]);
    });
  }

  test("runs with KCL's other names, its zeros for defaults, and keys of the application's own", async (t) => {
    const worker = await startWith(t, () => [
      "AWSCredentialsProvider =",
      "kinesisCredentialsProvider = DefaultCredentialsProvider",
      "dynamoDBCredentialsProvider.class = software.amazon.awssdk.auth.credentials.DefaultCredentialsProvider",
      "cloudWatchCredentialsProvider = com.example.Provider",
      "pollingConfig.maxRecords = 2",
      "failoverTimeMillis = 0",
      "maxLeasesForWorker = 0",
      "cleanupLeasesUponShardCompletion = no",
      "outputStreamName = elsewhere",
    ]);
    await worker.reads();
    assert.equal(worker.heard().find(({ records }) => records?.length).records.length, 2);
    assert.match(worker.output, /\["cloudWatchCredentialsProvider", "logW\w+", "metricsLevel", "outputStreamName"\]/);
  });

  test("signs in to each service as it says, and in that service's region", async (t) => {
    const [{ signers, endpoints }, file] = [await watchSigners(t), join(scratch(), "credentials")];
    writeFileSync(file, "[tables]\naws_access_key_id = tables\naws_secret_access_key = fake\n");
    const more = [
      "AWSCredentialsProvider = EnvironmentVariableCredentialsProvider",
      "AwsCredentialsProviderDynamoDB = ProfileCredentialsProvider|missing, ProfileCredentialsProvider|tables",
      "kinesisClient.region = eu-west-1",
    ];
    const worker = await startWith(t, () => [...endpoints, ...more], { AWS_SHARED_CREDENTIALS_FILE: file });
    await worker.reads();
    assert.deepEqual(signers, { kinesis: "fake eu-west-1", dynamodb: "tables us-east-1" });
  });

  test("assumes a role, for the table too", async (t) => {
    const keys = "<AccessKeyId>role</AccessKeyId><SecretAccessKey>fake</SecretAccessKey><SessionToken>t</SessionToken>";
    const result = `<Credentials>${keys}<Expiration>2100-01-01T00:00:00Z</Expiration></Credentials>`;
    const sts = await startServer(
      t,
      200,
      `<AssumeRoleResponse><AssumeRoleResult>${result}</AssumeRoleResult></AssumeRoleResponse>`,
    );
    const { signers, endpoints } = await watchSigners(t);
    const role = `StsAssumeRoleCredentialsProvider|arn:aws:iam::1:role/r|kcl|externalId=x1|endpoint=${sts.endpoint}^us-east-1`;
    const worker = await startWith(t, () => [
      ...endpoints,
      `AWSCredentialsProvider = ${role}`,
      "regionName = eu-west-1",
    ]);
    await worker.reads();
    assert.deepEqual(signers, { kinesis: "role eu-west-1", dynamodb: "role eu-west-1" });
    assert.match(sts.requests[0], /RoleSessionName=kcl.*ExternalId=x1/);
  });

  test("looks for KCL 3's leader under the application's name", async (t) => {
    const [proxy, stream, asked] = [await startProxy(t, dynamo.endpoint), await kinesis.createStream(1), new Set()];
    proxy.intercept = ({ body, forward }) => asked.add(JSON.parse(body).TableName) && forward();
    const cwd = scratch();
    const more = ["tableName = prod-leases", `dynamoDBEndpoint = ${proxy.endpoint}`];
    writeFileSync(join(cwd, "kcl.properties"), [...lines(stream.name, "billing"), ...more].join("\n"));
    const worker = startConsume(
      t,
      ["--properties", "kcl.properties", "--kcl-mode", "member"],
      environment(dynamo, kinesis),
      cwd,
    );
    await worker.until("both side tables", () => asked.size > 2);
    assert.deepEqual([...asked], ["prod-leases", "billing-CoordinatorState", "billing-WorkerMetricStats"]);
  });

  test("names the home region of a global table, as a store's address does", async (t) => {
    const [proxy, table, stream] = [
      await startProxy(t, dynamo.endpoint),
      await dynamo.loadTable([]),
      await kinesis.createStream(1),
    ];
    proxy.intercept = async ({ operation, forward }) => {
      const { status, body } = await forward();
      if (operation !== "DescribeTable") return { status, body };
      return {
        status,
        body: JSON.stringify({ Table: { ...JSON.parse(body).Table, Replicas: [{ RegionName: "eu-west-1" }] } }),
      };
    };
    const env = environment(proxy, kinesis);
    for (const [query, code, words] of [
      ["", 1, /is a global table.*home_region=REGION/],
      ["?home_region=eu-west-1", 1, /but the client is in "us-east-1"/],
      ["?home_region=", 2, /takes only a table's name or ARN, and/],
    ]) {
      for (const args of [["consume", stream.name], ["status"], ["lock", "a"]]) {
        const tail = args[0] === "lock" ? ["--", "true"] : [];
        const refused = start(command, [...args, "--store", `dynamodb://${table}${query}`, ...tail], { env });
        assert.notEqual((await refused.closed).code, 0);
        assert.match(refused.output, words);
        if (args[0] === "consume") assert.equal((await refused.closed).code, code);
      }
    }
    await run(
      command,
      ["lock", "a", "--store", `dynamodb://${await dynamo.loadTable([])}?home_region=us-east-1`, "--", "true"],
      { env },
    );
    await (await startWith(t, () => [`tableName = ${table}`, "leasekitHomeRegion = us-east-1"], env)).reads();
  });

  test("has a new table protected from deletion, and its recovery turned on", async (t) => {
    const [proxy, calls] = [await startProxy(t, dynamo.endpoint), []];
    proxy.intercept = ({ operation, body, forward }) => {
      if (/^(CreateTable|UpdateContinuousBackups)$/.test(operation)) calls.push(JSON.parse(body));
      if (operation !== "UpdateContinuousBackups") return forward();
      return calls.length < 3
        ? dynamoError("ContinuousBackupsUnavailableException", "wait")
        : { status: 200, body: "{}" };
    };
    const wishes = ["leaseTableDeletionProtectionEnabled = true", "leaseTablePitrEnabled = true"];
    await (await startWith(t, () => [...wishes, `dynamoDBEndpoint = ${proxy.endpoint}`])).reads();
    const recovery = calls.map((call) => call.PointInTimeRecoverySpecification?.PointInTimeRecoveryEnabled);
    assert.deepEqual([calls[0].DeletionProtectionEnabled, recovery], [true, [undefined, true, true]]);
  });

  for (const [graceMs, handoffMs, takesMs, isStored] of [
    [600_000, 100, 1000, true],
    [100, 600_000, 600_000, false],
  ]) {
    test(`gives a processor a shutdownGraceMillis of ${graceMs} at a stop`, async (t) => {
      const worker = await startWith(t, () => [
        `executableName = ${process.execPath} ${processor("habits.js")} heard slow ${takesMs}`,
        `shutdownGraceMillis = ${graceMs}`,
        `gracefulLeaseHandoffTimeoutMillis = ${handoffMs}`,
      ]);
      await worker.reads();
      assert.equal((await worker.stop()).code, 0);
      assert.equal((await checkpoints(worker.table))[0] !== "TRIM_HORIZON", isStored);
    });
  }

  test("lets a processor use the rest of shutdownGraceMillis to exit", async (t) => {
    const worker = await startWith(t, () => [
      `executableName = ${process.execPath} ${processor("habits.js")} heard lingering 6000`,
      "shutdownGraceMillis = 600000",
    ]);
    await worker.reads();
    assert.equal((await worker.stop()).code, 0);
    assert.equal(worker.heard().at(-1).action, "exit");
  });

  for (const [line, words] of [
    ["AwsCredentialsProviderDynamoDB = com.example.Vault|secret", /"com.example.Vault", which .*AWS_PROFILE/],
    ["kinesisCredentialsProvider = ProfileCredentialsProvider", /and AwsCredentialsProvider, which differ/],
    ["dynamoDBCredentialsProvider.roleArn = r", /"dynamoDBCredentialsProvider.roleArn", which leasekit cannot/],
    ["kinesisClient.httpClientBuilder.proxyConfiguration.host = h", /proxyConfiguration.host", which leasekit cannot/],
    ["regionName = us-east-1\ndynamoDbClient.region = eu-west-1", /remove regionName/],
    ["dynamoDBEndpoint = localhost:8000", /begin it with https/],
    ["timeoutInSeconds = 0", /remove it for no limit/],
    ["tablename = other", /write tableName/],
    ["initialPositionInStream = OLDEST", /give one of LATEST, TRIM_HORIZON/],
    ["initialPositionInStreamExtended = 1772355600000", /seconds since 1970/],
    ["failoverTimeMillis = 10s", /"10s" for failoverTimeMillis; give a whole number/],
    ["applicationName =", /lacks applicationName/],
  ]) {
    test(`is refused for ${JSON.stringify(line)}`, async (t) => {
      const worker = withFile(t, [...lines("clicks", "never-made"), line].join("\n"));
      assert.equal((await worker.closed).code, 2);
      assert.match(worker.output, words);
      assert(!(await dynamo.call("ListTables", {})).TableNames.includes("never-made"));
    });
  }
});
