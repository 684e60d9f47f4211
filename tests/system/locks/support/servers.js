import { existsSync, rmSync, writeFileSync } from "node:fs";
import { connect } from "node:net";
import { homedir } from "node:os";
import { join } from "node:path";
import { root, scratch } from "../../../support/paths.js";
import { fakeAws, freePort, run, start } from "../../../support/processes.js";
import { until } from "../../../support/wait.js";

const unpacked = join(process.env.XDG_CACHE_HOME ?? join(homedir(), ".cache"), "leasekit/etcd/usr/bin");
/** `LEASEKIT_ETCD` names a folder with another version's programs. */
export const etcdProgram = (name) =>
  [process.env.LEASEKIT_ETCD ?? unpacked, unpacked].map((folder) => join(folder, name)).find(existsSync) ?? name;

const JARS = "zookeeper zookeeper-jute slf4j-nop curator-client curator-framework curator-recipes guava".split(" ");
const classpath = [...JARS.map((jar) => `/usr/share/java/${jar}.jar`), join(root, "target/curator-peer")].join(":");
export const JAVA_FLAGS = ["-Xmx256m", "-XX:+UseSerialGC", "-XX:-UsePerfData", "-cp", classpath];

/** Sends `text` to a loopback port, and returns all that comes back. */
function ask(port, text) {
  return new Promise((resolve) => {
    let answer = "";
    const socket = connect(port, "127.0.0.1", () => socket.write(text));
    socket.setTimeout(5000, () => socket.destroy());
    socket
      .on("data", (data) => (answer += data))
      .on("error", () => {})
      .on("close", () => resolve(answer));
  });
}

/** A server that keeps its port and its data across a restart. `plan` gives its command line and a readiness probe. */
async function serve(plan) {
  for (let attempt = 1; ; attempt++) {
    const port = await freePort();
    const folder = scratch();
    const { file, args, isReady } = await plan(port, folder);
    let child;
    const launch = async () => {
      child = start(file, args);
      await until(
        () => `${file} to answer:\n${child.output}`,
        () => !child.running || isReady(),
        { everyMs: 100 },
      );
      return child.running;
    };
    const restart = async ({ empty = false } = {}) => {
      await child.kill();
      for (const data of empty ? ["member", "version-2"] : [])
        rmSync(join(folder, data), { recursive: true, force: true });
      await until(() => `${file} to get its port back:\n${child.output}`, launch);
    };
    if (await launch()) return { port, address: `127.0.0.1:${port}`, restart, stop: () => child.kill() };
    // Someone else can still bind the port by its number.
    if (attempt === 5) throw new Error(`${file} did not start:\n${child.output}`);
  }
}

function etcdArguments(name, folder, clientUrl, peerUrls) {
  return [
    ...["--name", name, "--data-dir", folder, "--listen-client-urls", clientUrl, "--advertise-client-urls", clientUrl],
    ...["--listen-peer-urls", peerUrls[name], "--initial-advertise-peer-urls", peerUrls[name]],
    ...[
      "--initial-cluster",
      Object.entries(peerUrls)
        .map((member) => member.join("="))
        .join(","),
    ],
  ];
}

const isHealthy = async (port) => (await ask(port, "GET /health HTTP/1.0\r\n\r\n")).includes('"health":"true"');
const loopbackUrl = async () => `http://127.0.0.1:${await freePort()}`;

/** `tls` has the flags for the server and for etcdctl. */
export async function startEtcd({ tls, flags = [] } = {}) {
  const url = (port) => `${tls ? "https" : "http"}://127.0.0.1:${port}`;
  const ctl = (port, args) => run(etcdProgram("etcdctl"), ["--endpoints", url(port), ...(tls?.client ?? []), ...args]);
  const server = await serve(async (port, folder) => ({
    file: etcdProgram("etcd"),
    args: [...etcdArguments("a", folder, url(port), { a: await loopbackUrl() }), ...(tls?.server ?? []), ...flags],
    isReady: () => (tls ? ctl(port, ["member", "list"]).catch(() => false) : isHealthy(port)),
  }));
  return { ...server, url: url(server.port), ctl: (...args) => ctl(server.port, ["--command-timeout=60s", ...args]) };
}

export async function startEtcdCluster() {
  const peerUrls = { a: await loopbackUrl(), b: await loopbackUrl(), c: await loopbackUrl() };
  const member = (name) =>
    serve((port, folder) => ({
      file: etcdProgram("etcd"),
      args: etcdArguments(name, folder, `http://127.0.0.1:${port}`, peerUrls),
      isReady: () => isHealthy(port),
    }));
  return Promise.all(Object.keys(peerUrls).map(member));
}

export function startZookeeper() {
  return serve((port, folder) => {
    const settings = ["tickTime=250", "maxSessionTimeout=30000", "admin.enableServer=false", "maxClientCnxns=0"];
    const place = [`dataDir=${folder}`, "clientPortAddress=127.0.0.1", `clientPort=${port}`, "preAllocSize=1024"];
    writeFileSync(join(folder, "zoo.cfg"), [...settings, ...place].join("\n"));
    return {
      file: "java",
      args: [
        ...JAVA_FLAGS,
        "-Dznode.container.checkIntervalMs=500",
        "org.apache.zookeeper.server.ZooKeeperServerMain",
        join(folder, "zoo.cfg"),
      ],
      isReady: async () => (await ask(port, "srvr")).includes("Mode:"),
    };
  });
}

function startDynoxide() {
  return serve((port, folder) => ({
    file: join(root, `tests/node_modules/@dynoxide/${process.platform}-${process.arch}/dynoxide`),
    args: ["--host", "127.0.0.1", "--port", String(port), "--db-path", join(folder, "tables.db")],
    isReady: () => ask(port, "GET / HTTP/1.0\r\n\r\n"),
  }));
}

/** Starts a back end. `at(port)` gives its `--store` flag and its environment, directly or through a relay. */
export async function startBackend(kind) {
  if (kind === "sqlite") {
    const store = `sqlite:${join(scratch(), "locks.db")}`;
    return { kind, at: () => ({ store, env: fakeAws() }), stop() {} };
  }
  const server = await { etcd: startEtcd, zk: startZookeeper, dynamodb: startDynoxide }[kind]();
  const at = (port = server.port) =>
    kind === "dynamodb"
      ? { store: "dynamodb://locks", env: fakeAws(`http://127.0.0.1:${port}`) }
      : { store: `${kind}://127.0.0.1:${port}`, env: fakeAws() };
  return { ...server, kind, at };
}

export const KINDS = ["sqlite", "dynamodb", "etcd", "zk"];
