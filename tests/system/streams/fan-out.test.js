import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { createRequire } from "node:module";
import { join } from "node:path";
import { after, test } from "node:test";
import { memory } from "leasekit";
import { consume } from "leasekit/kinesis";
import { certificates } from "../../support/certificates.js";
import { command, root, scratch } from "../../support/paths.js";
import { fakeAws, start } from "../../support/processes.js";
import { until } from "../../support/wait.js";
import { startKinesis } from "./streams.js";

const kinesis = await startKinesis();
after(() => kinesis.stop());

test("two applications on one consumer take its subscription from each other, and both hosts say why", async (t) => {
  const [stream, stop, warnings] = [await kinesis.createStream(1), new AbortController(), []];
  const rust = start(command, ["consume", stream.name, "--fan-out", "app"], {
    cwd: scratch(),
    env: fakeAws(kinesis.endpoint),
  });
  const options = {
    stream: stream.name,
    fanOut: "app",
    signal: stop.signal,
    logger: { warn: (text) => warnings.push(text) },
  };
  // A client from another copy of the SDK than leasekit's drops the names of these exceptions.
  const { KinesisClient } = createRequire(join(root, "js/package.json"))("@aws-sdk/client-kinesis");
  const client = new KinesisClient({
    endpoint: kinesis.http2,
    region: "us-east-1",
    credentials: kinesis.client.config.credentials,
  });
  const done = consume(memory(), { client, ...options }, () => {});
  t.after(() => Promise.all([rust.kill(), stop.abort(), done]));

  // Only the exception inside the event stream has this detail.
  const isTold = (log) => /ResourceInUseException: Taken\).*give each application a consumer of its own/.test(log);
  await until(
    () => `${rust.output}\n${warnings.join("\n")}`,
    () => isTold(rust.output) && warnings.some(isTold),
  );
  assert(rust.running);
});

test("Rust reads more shards than one HTTP/2 connection has streams", async (t) => {
  const [ca, ...files] = await certificates();
  const [cert, key] = files.map((path) => readFileSync(path, "utf8"));
  const server = await startKinesis({ tls: { cert, key, settings: { maxConcurrentStreams: 5 } } });
  t.after(() => server.stop());
  const stream = await server.createStream(12);
  await stream.produce(500);
  const env = { ...fakeAws(server.http2), SSL_CERT_FILE: ca };
  const rust = start(command, ["consume", stream.name, "--fan-out", "app"], { cwd: scratch(), env });
  t.after(() => rust.kill());
  await until(
    () => rust.output.replace(/^\{.*\n/gm, ""),
    () => new Set(rust.output.match(/"data":"[^"]*"/g)).size === 500,
  );
});
