import { spawn } from "node:child_process";
import { dirname, join } from "node:path";
import { createInterface } from "node:readline";
import { command, root } from "../../../support/paths.js";
import { etcdProgram, JAVA_FLAGS } from "./servers.js";

const alive = new Set();
process.on("exit", () => {
  for (const child of alive) child.kill("SIGKILL");
});

/** A process that answers in lines. `next` rejects once it has ended. */
function converse(file, args, env) {
  const child = spawn(file, args, { env });
  alive.add(child);
  let errors = "";
  child.stderr.on("data", (text) => (errors += text));
  child.stdin.on("error", () => {});
  const exited = new Promise((resolve) => child.on("close", resolve)).then(() => alive.delete(child));
  const lines = createInterface({ input: child.stdout })[Symbol.asyncIterator]();
  const next = async () => {
    const { value, done } = await lines.next();
    if (done) throw new Error(`${file} has ended:\n${await exited.then(() => errors)}`);
    return value;
  };
  const ask = async (line) => {
    child.stdin.write(`${line}\n`);
    const [word, ...rest] = (await next()).split(" ");
    if (word === "failed") throw new Error(rest.join(" "));
    return rest;
  };
  const signal = (name) => child.kill(name) && (name === "SIGKILL" || name === "SIGINT") && exited;
  return { next, ask, signal };
}

function driven(label, { ask, signal }) {
  let token;
  return {
    label,
    ask,
    signal,
    async acquire() {
      [token] = await ask("acquire");
    },
    token: async () => BigInt(token ?? (await ask("token"))[0]),
    add: (number) => ask(`add ${number}`).then(([sum, held]) => ({ sum: Number(sum), held: held === "true" })),
    release: async () => (await ask("release"))[0] === "true",
    stop: () => signal("SIGKILL"),
  };
}

/** One of our own contenders, in `"rust"` or `"node"`. `programs` is the folder of the Rust build. */
export function ours(language, role, { store, env }, name, leaseMs, programs = dirname(command)) {
  const args = [role, store, name, String(leaseMs)];
  return driven(
    language,
    language === "rust"
      ? converse(join(programs, "examples/contender"), args, env)
      : converse(process.execPath, [join(root, "tests/system/locks/programs/contender.js"), ...args], env),
  );
}

/** etcdctl takes one turn per process, prints its key when it has it, and gives it up on SIGINT. */
function etcdctl(role, server, name) {
  let child;
  let line;
  const args = ["--endpoints", server.url, "--write-out", "json", role, name, role === "lock" ? "--ttl=60" : "peer"];
  return {
    label: "etcdctl",
    async acquire() {
      child = converse(etcdProgram("etcdctl"), args, process.env);
      line = await child.next();
    },
    token: async () => BigInt(JSON.parse(line).kvs[0].create_revision),
    add: async (number) => ({ sum: number + 1, held: true }),
    release: () => child.signal("SIGINT"),
    stop: () => child?.signal("SIGKILL"),
  };
}

/** The real Curator or etcdctl, if the back end has one. */
export function peer(role, backend, name) {
  if (backend.kind === "etcd") return etcdctl(role, backend, name);
  if (backend.kind !== "zk") return undefined;
  return driven("curator", converse("java", [...JAVA_FLAGS, "CuratorPeer", role, backend.address, name], process.env));
}
