import { spawn } from "node:child_process";
import { once } from "node:events";
import { connect, createServer } from "node:net";

const alive = new Set();
process.on("exit", () => {
  for (const child of alive) child.kill("SIGKILL");
});
for (const signal of ["SIGINT", "SIGTERM"]) process.on(signal, () => process.exit(1));

/** The environment without any real AWS setting, and with a store in the current folder for the command. */
export function fakeAws(endpoint) {
  return {
    ...Object.fromEntries(Object.entries(process.env).filter(([name]) => !/^(AWS_|NODE_TEST_)/.test(name))),
    LEASEKIT_STORE: "sqlite:leasekit.db",
    AWS_ACCESS_KEY_ID: "fake",
    AWS_SECRET_ACCESS_KEY: "fake",
    AWS_REGION: "us-east-1",
    AWS_EC2_METADATA_DISABLED: "true",
    AWS_CONFIG_FILE: "/dev/null",
    AWS_SHARED_CREDENTIALS_FILE: "/dev/null",
    ...(endpoint && { AWS_ENDPOINT_URL: endpoint, AWS_ENDPOINT_URL_DYNAMODB: endpoint }),
  };
}

/**
 * Starts a process that does not outlive this one.
 * `exited` resolves with `{ code, signal }` at its exit, and `closed` once all its output has been read too.
 */
export function start(file, args, options = {}) {
  const child = spawn(file, args, { env: fakeAws(), stdio: ["ignore", "pipe", "pipe"], ...options });
  alive.add(child);
  const ending = (event) =>
    new Promise((resolve, reject) => child.on("error", reject).on(event, (code, signal) => resolve({ code, signal })));
  const handle = {
    pid: child.pid,
    output: "",
    running: true,
    exited: ending("exit").finally(() => {
      handle.running = false;
      alive.delete(child);
    }),
    closed: ending("close"),
    signal: (name) => child.kill(name),
    stop: () => end("SIGTERM"),
    kill: () => end("SIGKILL"),
  };
  const end = (name) => {
    child.kill(name);
    return handle.exited;
  };
  for (const stream of [child.stdout, child.stderr]) {
    stream?.setEncoding("utf8").on("data", (text) => {
      handle.output += text;
    });
  }
  return handle;
}

/** Runs a process to its end, and returns its output. It throws unless the process succeeds. */
export async function run(file, args, options) {
  const child = start(file, args, options);
  const { code, signal } = await child.closed;
  if (code !== 0) throw new Error(`${file} ${args.join(" ")} ended with ${code ?? signal}:\n${child.output}`);
  return child.output;
}

/**
 * A loopback port that refuses connections until a server binds it by number.
 * An idle connection stays on it, so that the system gives it to nobody else while this process lives.
 */
export async function freePort() {
  const server = createServer();
  await new Promise((resolve) => server.listen(0, "127.0.0.1", resolve));
  const { port } = server.address();
  const client = connect(port, "127.0.0.1");
  const [[accepted]] = await Promise.all([once(server, "connection"), once(client, "connect")]);
  for (const socket of [client, accepted]) socket.unref();
  server.close();
  return port;
}
