import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { command, root, scratch } from "../../support/paths.js";
import { start } from "../../support/processes.js";
import { until } from "../../support/wait.js";

export const python = join(root, "target/kinesis/python");

export const processor = (name) => join(root, "tests/system/streams/processors", name);

const PROCESSORS = {
  python: `${python}/bin/python ${processor("processor.py")}`,
  javascript: `${process.execPath} ${processor("processor.js")}`,
};

/** Starts `leasekit consume`. `heard` gives what its processors have appended to the file of that name. */
export function startConsume(t, args, env, cwd = scratch()) {
  const worker = start(command, ["consume", ...args], { cwd, env });
  t.after(worker.kill);
  const log = join(cwd, "heard");
  const heard = () => (existsSync(log) ? readFileSync(log, "utf8").split("\n").slice(0, -1).map(JSON.parse) : []);
  return Object.assign(worker, { heard, until: (what, probe) => until(() => `${what}\n${worker.output}`, probe) });
}

/** Writes a file that both daemons run on, and returns its path. */
export function properties(language, { stream, dynamo, table, name, durationMs }, endpoint, more = "") {
  const path = join(scratch(), "kcl.properties");
  const text = `# The processor, and what it reads
executableName = ${PROCESSORS[language]}
streamName = ${stream.name}
applicationName = ${table}
AwsCredentialsProvider = DefaultCredentialsProvider
processingLanguage = ${language}
initialPositionInStream = TRIM_HORIZON
regionName = us-east-1
kinesisEndpoint = ${endpoint}
dynamoDBEndpoint = ${dynamo.endpoint}
workerId = ${name}
failoverTimeMillis = ${durationMs}
clientVersionConfig = CLIENT_VERSION_CONFIG_COMPATIBLE_WITH_2X
parentShardPollIntervalMillis = 1000
metricsLevel = NONE
cloudWatchClient.endpointOverride = ${dynamo.endpoint}
# Without this, KCL asks the cloud's metadata address what it runs on.
disableWorkerMetrics = true
${more}`;
  writeFileSync(path, text);
  return path;
}
