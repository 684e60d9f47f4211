import assert from "node:assert/strict";
import { closeSync, openSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { command, root, scratch } from "../../support/paths.js";
import { fakeAws, start } from "../../support/processes.js";
import { until } from "../../support/wait.js";
import { properties, python } from "./multilang.js";
import { KEYS } from "./streams.js";

const SMALL_JVM = ["-Xmx256m", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC"];

/** The program and arguments that run a driver from java/ on one KCL release. tests/system/streams/build prepares them. */
export function java(release, driver, args, flags = SMALL_JVM) {
  return [
    join(root, "target/kcl/java"),
    [...flags, `@${join(root, "target/kinesis", release, "options")}`, driver, ...args],
  ];
}

export function environment(dynamo, stream) {
  const quiet = { AWS_SDK_JS_NODE_VERSION_SUPPORT_WARNING_DISABLED: "true" };
  const endpoints = { AWS_ENDPOINT_URL_KINESIS: stream.endpoint, AWS_ENDPOINT_URL_DYNAMODB_STREAMS: stream.endpoint };
  const more = { KINESIS_HTTP2: stream.http2, PYTHONPATH: join(python, "kclpy") };
  return { ...fakeAws(dynamo.endpoint), ...quiet, ...endpoints, ...more };
}

/**
 * The program and arguments of a worker of the kind "rust", "node", "adapter", or a KCL release. With "python" and
 * "javascript" the command runs such a processor, and with "daemon" KCL's own daemon runs Python's.
 */
export function workerLine(kind, setup) {
  const { stream, table, name, durationMs, output = "lines", binary = command, jvmFlags, heartbeats, fanOut } = setup;
  const more = heartbeats ? ["--heartbeats"] : [];
  const args = [stream.name, table, name, String(durationMs), output];
  if (fanOut) more.push("--fan-out", "app");
  if (setup.multiStream) more.push("--multi-stream");
  if (kind === "node") return [process.execPath, [join(root, "tests/system/streams/worker.js"), ...args, ...more]];
  if (kind === "adapter")
    return java(kind, "AdapterWorker", [stream.arn, ...args.slice(1, 4), setup.multiStream ? "multi" : "single"]);
  if (kind === "python" || kind === "javascript") {
    return [binary, ["consume", "--properties", properties(kind, setup, stream.endpoint, setup.properties)]];
  }
  if (kind === "daemon") {
    const path = properties("python", setup, stream.http2, setup.properties);
    // Whatever else it asks for goes to our own server.
    const proxy = [
      "proxyHost=127.0.0.1",
      `proxyPort=${new URL(setup.dynamo.endpoint).port}`,
      "nonProxyHosts=127.0.0.1",
    ];
    const flags = [...(jvmFlags ?? SMALL_JVM), ...proxy.map((setting) => `-Dhttp.${setting}`)];
    return java("multilang", "software.amazon.kinesis.multilang.MultiLangDaemon", [path], flags);
  }
  if (kind !== "rust") return java(kind, "StreamWorker", args, jvmFlags);
  const flags = ["--store", `dynamodb://${table}`, "--worker", name, "--lease-duration", `${durationMs}ms`];
  return [binary, ["consume", stream.name, ...flags, ...more]];
}

/** Worker processes on one stream and table. They append to one file, which so has the order of all deliveries. */
export class Fleet {
  #path = join(scratch(), "deliveries");
  #workers = new Map();

  constructor(t, setup) {
    Object.assign(this, setup);
    closeSync(openSync(this.#path, "a"));
    t.after(() => Promise.all([...this.#workers.values()].map((worker) => worker.kill())));
  }

  /** Starts a worker, and waits until it holds a lease. */
  async join(kind) {
    const name = `${kind}-${this.#workers.size}`;
    const output = openSync(this.#path, "a");
    const env = { ...environment(this.dynamo, this.stream), DELIVERIES: this.#path };
    const options = { env, stdio: ["ignore", kind === "daemon" ? "pipe" : output, "pipe"] };
    const worker = start(...workerLine(kind, { ...this, name }), options);
    closeSync(output);
    this.#workers.set(name, worker);
    const isHeld = (row) => row.leaseOwner?.S.startsWith(name) && !row.checkpointOwner;
    await this.until(`${name} to hold a lease`, async () => {
      assert(worker.running, worker.output.slice(0, 4000));
      return (await this.rows()).some(isHeld);
    });
    return worker;
  }

  rows() {
    return this.dynamo.items(this.table).catch(() => []);
  }

  logs() {
    return [...this.#workers].map(([name, { output }]) => `--- ${name}\n${output.slice(-4000)}`).join("\n");
  }

  until(what, probe) {
    return until(() => `${what}\n${this.logs()}`, probe, { everyMs: 300, timeoutMs: 300_000 });
  }

  /** The delivered numbers. A line that a kill cut short does not count. */
  numbers() {
    const lines = readFileSync(this.#path, "latin1").matchAll(/"data":"([\w+/=]*)"}\n|"number":{"N":"(\d+)"}/g);
    return Array.from(lines, ([, data, number]) => Number(number ?? atob(data)));
  }

  /** Waits for every record, and checks that each key's first deliveries are in order. Returns how many are repeats. */
  async caughtUp() {
    const { produced } = this.stream;
    const count = () => new Set(this.numbers().filter((number) => number < produced)).size;
    await this.until(`${produced} records`, () => count() === produced);
    const numbers = this.numbers();
    const firsts = new Set(numbers);
    const newest = new Map();
    for (const number of firsts) {
      assert.equal(number, (newest.get(number % KEYS) ?? (number % KEYS) - KEYS) + KEYS, "a key is out of order");
      newest.set(number % KEYS, number);
    }
    return numbers.length - firsts.size;
  }
}
