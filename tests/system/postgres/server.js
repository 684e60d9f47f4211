import { setMaxListeners } from "node:events";
import { chownSync, existsSync, mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { homedir, tmpdir } from "node:os";
import { join } from "node:path";
import pg from "pg";
import { fakeAws, freePort, run, start } from "../../support/processes.js";
import { until } from "../../support/wait.js";

for (const name of Object.keys(process.env)) if (name.startsWith("PG")) delete process.env[name];

const versions = "/usr/lib/postgresql";
/** `LEASEKIT_POSTGRES` names a folder with another version's programs. */
const programs =
  process.env.LEASEKIT_POSTGRES ??
  readdirSync(versions)
    .map((version) => join(versions, version, "bin"))
    .findLast((folder) => existsSync(join(folder, "initdb")));
const unpacked = join(process.env.XDG_CACHE_HOME ?? join(homedir(), ".cache"), "leasekit/pgbouncer/usr");
/** Both servers refuse to run as root. */
const nobody = process.getuid() === 0 ? { uid: 65534, gid: 65534 } : undefined;
let schemas = 0;

export const urlAt = (port, user = "postgres") => `postgres://${user}@127.0.0.1:${port}/postgres`;
export const newSchema = () => `fleet_${++schemas}`;

/** Runs SQL on a connection of its own, and returns the rows. */
async function query(port, text, values) {
  const client = new pg.Client(urlAt(port)).on("error", () => {});
  try {
    await client.connect();
    return (await client.query(text, values)).rows;
  } finally {
    await client.end();
  }
}

async function listening(port, child) {
  const answers = () => query(port, "SELECT 1").catch(() => !child.running);
  await until(() => `an answer:\n${child.output}`, answers, { everyMs: 100 });
  if (!child.running) throw new Error(child.output);
  return child;
}

/**
 * A new server, and PgBouncer in transaction mode before it. Only the user `secret` needs a password.
 * `files` are copied into the server's folder, where `settings` can name them.
 */
export async function startPostgres({ settings = {}, files = {} } = {}) {
  const [folder, port, bouncerPort] = [mkdtempSync(join(tmpdir(), "leasekit-pg-")), await freePort(), await freePort()];
  const own = (path) => nobody && chownSync(path, nobody.uid, nobody.gid);
  const write = (name, text) => {
    writeFileSync(join(folder, name), text, { mode: 0o600 });
    own(join(folder, name));
  };
  own(folder);
  const options = { ...nobody, cwd: folder };
  const initial = ["-D", folder, "-U", "postgres", "-A", "trust", "-E", "UTF8", "--no-locale", "--no-sync"];
  await run(join(programs, "initdb"), initial, options);
  const trusted = ["all", "replication"].map((database) => `host ${database} all 127.0.0.1/32 trust\n`);
  write("pg_hba.conf", `local all all scram-sha-256\nhost all secret 127.0.0.1/32 scram-sha-256\n${trusted.join("")}`);
  for (const [name, path] of Object.entries(files)) write(name, readFileSync(path));
  const all = { listen_addresses: "127.0.0.1", port, unix_socket_directories: folder, ...settings };
  const flags = Object.entries(all).flatMap((setting) => ["-c", setting.join("=")]);
  let data = folder;
  const launch = () => listening(port, start(join(programs, "postgres"), ["-D", data, ...flags], options));
  let server = await launch();

  const lines = ["[databases]", `postgres = host=127.0.0.1 port=${port} user=postgres`, "[pgbouncer]"];
  lines.push("listen_addr=127.0.0.1", `listen_port=${bouncerPort}`, "unix_socket_dir=", "auth_type=any");
  write(
    "pgbouncer.ini",
    [...lines, "pool_mode=transaction", "default_pool_size=60", "max_client_conn=200", "server_login_retry=1", ""].join(
      "\n",
    ),
  );
  const libraries = join(
    unpacked,
    "lib",
    readdirSync(join(unpacked, "lib")).find((it) => it.includes("linux")),
  );
  const command = [
    join(unpacked, "sbin/pgbouncer"),
    [...(nobody ? ["-u", "nobody"] : []), join(folder, "pgbouncer.ini")],
  ];
  const bouncer = await listening(
    bouncerPort,
    start(...command, { env: { ...fakeAws(), LD_LIBRARY_PATH: libraries } }),
  );

  // It writes nothing more, as in a crash, and recovers at its next start.
  const crash = () => server.signal("SIGQUIT") && server.exited;
  const copies = [];
  return {
    port,
    /** It has the Unix socket, on which every user needs a password. */
    folder,
    routes: { directly: port, "through PgBouncer": bouncerPort },
    query: (text, values) => query(port, text, values),
    log: () => server.output,
    /** A pool that is ended once the test `t` and its workers are. */
    pool(t, { at = port, user, ...config } = {}) {
      const pool = new pg.Pool({ connectionString: urlAt(at, user), allowExitOnIdle: true, ...config });
      setMaxListeners(0, t.signal);
      t.signal.addEventListener("abort", () => pool.on("error", () => {}).end());
      return pool;
    },
    async restart({ asReplica = false } = {}) {
      await crash();
      if (asReplica) write("standby.signal", "");
      server = await launch();
    },
    /** Makes a replica that gets nothing more, and returns how to crash the server and put that in its place. */
    async laggingReplica() {
      const copy = mkdtempSync(join(tmpdir(), "leasekit-pg-"));
      own(copy);
      copies.push(copy);
      await run(join(programs, "pg_basebackup"), ["-d", urlAt(port), "-D", copy, "-c", "fast", "-N"], options);
      return async () => {
        await crash();
        data = copy;
        server = await launch();
      };
    },
    async stop() {
      await Promise.all([bouncer.kill(), crash()]);
      for (const path of [folder, ...copies]) rmSync(path, { recursive: true, force: true });
    },
  };
}
