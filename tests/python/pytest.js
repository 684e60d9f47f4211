// Starts the servers that the Python tests use, and runs pytest with these arguments.
import { join } from "node:path";
import { startDynoxide } from "../support/dynoxide.js";
import { python, root } from "../support/paths.js";
import { start } from "../support/processes.js";
import { startBackend } from "../system/locks/support/servers.js";
import { startPostgres, urlAt } from "../system/postgres/server.js";
import { startKinesis } from "../system/streams/streams.js";

const servers = await Promise.all([
  startPostgres(),
  startDynoxide(),
  startKinesis(),
  ...["etcd", "zk"].map(startBackend),
]);
const [database, dynamo, kinesis, etcd, zookeeper] = servers;
const env = {
  ...dynamo.env,
  AWS_ENDPOINT_URL_KINESIS: kinesis.endpoint,
  TEST_POSTGRES: urlAt(database.port),
  TEST_ETCD: etcd.at().store,
  TEST_ZOOKEEPER: zookeeper.at().store,
};
const flags = ["-m", "pytest", "-q", "-p", "no:cacheprovider", "-W", "error::RuntimeWarning", "--tb=short"];
// A test that hangs ends the run, with the stack of every thread.
flags.push("-o", "faulthandler_timeout=180", "-o", "faulthandler_exit_on_timeout=true");
const options = { cwd: join(root, "tests/python"), env, stdio: "inherit" };
const { code } = await start(python, [...flags, ...process.argv.slice(2)], options).exited;
await Promise.all(servers.map((server) => server.stop()));
process.exit(code ?? 1);
