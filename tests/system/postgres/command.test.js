import assert from "node:assert/strict";
import { readdirSync, readFileSync, writeFileSync } from "node:fs";
import { userInfo } from "node:os";
import { join } from "node:path";
import { after, test } from "node:test";
import { certificates } from "../../support/certificates.js";
import { command, scratch } from "../../support/paths.js";
import { fakeAws, freePort, start } from "../../support/processes.js";
import { newSchema, startPostgres, urlAt } from "./server.js";

const [[ca, cert, key], [otherCa]] = await Promise.all([certificates(), certificates()]);
const server = await startPostgres({ settings: { ssl: "on" }, files: { "server.crt": cert, "server.key": key } });
after(server.stop);
const PASSWORD = "p@ss:w/rd hunter2";
await server.query(`CREATE ROLE secret LOGIN SUPERUSER PASSWORD '${PASSWORD}'`);
const url = urlAt(server.port, `secret:${encodeURIComponent(PASSWORD)}`);
const job = ["run", "--keys", "a", "--", "sh", "-c", "echo checkpoint 5 >&3; echo finish >&3"];

/** Runs the command, and makes sure that it shows and saves no password. */
async function leasekit([name, ...args], store, env = {}) {
  const cwd = scratch();
  const child = start(command, [name, ...(store ? ["--store", store] : []), ...args], {
    cwd,
    env: { ...fakeAws(), HOME: cwd, ...env },
  });
  const { code } = await child.closed;
  const saved = readdirSync(cwd).map((file) => readFileSync(join(cwd, file), "utf8"));
  assert.doesNotMatch(child.output + saved, /hunter2/);
  return { code, output: child.output, saved };
}

async function expect(code, words, ...args) {
  const result = await leasekit(...args);
  assert.match(result.output, words);
  assert.equal(result.code, code, result.output);
  return result;
}

test("the commands work on a URL with a password", async () => {
  await expect(0, /created the PostgreSQL table/, job, `${url}?scope=leases`);
  await expect(0, /a +.*finished/, ["status"], url.replace("postgres:", "postgresql:"));
  await expect(0, /./, ["doctor"], url);
  await expect(0, /^locked$/m, ["lock", "report", "--", "echo", "locked"], url);
  const { saved } = await expect(0, /./, ["rewind", "a", "--cursor", "2", "--execute"], url);
  assert.equal(saved.length, 1);
  assert.deepEqual(await server.query("SELECT checkpoint FROM leasekit.leases_status WHERE key = 'a'"), [
    { checkpoint: "2" },
  ]);
});

test("the variables and the password file fill in what the URL leaves out", async () => {
  const env = { PGHOST: "127.0.0.1", PGPORT: String(server.port), PGUSER: "secret", PGDATABASE: "postgres" };
  await expect(0, /finished/, job, "postgres://?scope=variables", { ...env, PGPASSWORD: PASSWORD });
  await expect(0, /finished/, ["status"], `${url}?scope=variables`, { PGPORT: "1", PGPASSWORD: "wrong" });
  const PGPASSFILE = join(scratch(), "pgpass");
  const lines = ["*:1:*:*:wrong", `127.0.0.1:*:*:secret:${PASSWORD.replace(":", "\\:")}`, ""];
  for (const text of [lines.join("\n"), `\uFEFF${lines.slice(1).join("\r\n")}`]) {
    writeFileSync(PGPASSFILE, text, { mode: 0o600 });
    await expect(0, /finished/, ["status"], "postgres:///?scope=variables", { ...env, PGPASSFILE });
  }
});

test("sslmode and the root certificate mean what they do in libpq", async () => {
  const store = `${url}?scope=tls`;
  await expect(0, /finished/, job, `${store}&sslmode=require`);
  await expect(0, /finished/, ["status"], store, { PGSSLMODE: "verify-full", PGSSLROOTCERT: ca });
  const addressed = { PGHOSTADDR: "127.0.0.1", PGPORT: String(server.port), PGUSER: "postgres", PGSSLMODE: "require" };
  await expect(0, /finished/, ["status"], "postgres://?scope=tls", addressed);
  const named = `${store.replace("127.0.0.1", "localhost")}&hostaddr=127.0.0.1&sslrootcert=${ca}`;
  await expect(0, /finished/, ["status"], `${named}&sslmode=verify-ca`);
  await expect(1, /not valid for name/, ["status"], `${named}&sslmode=verify-full`);
  await expect(1, /certificate/, ["status"], `${store}&sslmode=require&sslrootcert=${otherCa}`);
  await expect(2, /give sslrootcert/, ["status"], `${store}&sslmode=verify-full`);
  await expect(1, /TLS/, ["status"], `${urlAt(server.routes["through PgBouncer"])}?sslmode=require`);
});

test("under cron, on a Unix socket, the user and the password are found, and TLS is not asked for", async () => {
  const [{ username }, PGPASSFILE] = [userInfo(), join(scratch(), "pgpass")];
  await server.query(`CREATE ROLE "${username}" LOGIN SUPERUSER PASSWORD 'hunter2'`);
  writeFileSync(PGPASSFILE, `localhost:${server.port}:postgres:${username}:hunter2\n`, { mode: 0o600 });
  for (const mode of ["require", "verify-full"]) {
    const store = `postgres:///postgres?host=${server.folder}&port=${server.port}&sslmode=${mode}&scope=cron`;
    await expect(0, /finished/, job, store, { PGPASSFILE, USER: undefined, LOGNAME: undefined });
  }
});

test("the URLs of hosting services are taken, and what is not safe to ignore is refused", async () => {
  const store = `${url}?scope=hosted`;
  for (const query of [
    "ssl=true&client_encoding=utf8&keepalives_count=3&target_session_attrs=primary",
    "sslmode=require&pgbouncer=true&supa=base-pooler.x&connection_limit=1&schema=public",
    "sslmode=require&channel_binding=require&gssencmode=disable&ssl_min_protocol_version=TLSv1.3",
    "sslmode=no-verify&sslrootcert=&connect_timeout=0",
    `sslaccept=strict&sslrootcert=${ca}`,
  ]) {
    assert.doesNotMatch((await expect(0, /finished/, job, `${store}&${query}`)).output, /not known/);
  }
  await expect(0, /"colour".*is ignored/, job, `${store}&colour=red`);
  const plain = `${urlAt(server.routes["through PgBouncer"])}?scope=hosted`;
  await expect(1, /without the TLS/, job, `${plain}&ssl=true`, { PGSSLMODE: "disable" });
  await expect(1, /without the TLS/, job, plain, { PGREQUIRESSL: "1" });
  await expect(1, /check the certificates/, job, `${store}&sslaccept=strict`);
  for (const variable of ["PGSSLCRL", "PGSSLCRLDIR", "PGREQUIREAUTH", "PGREQUIREPEER", "PGGSSENCMODE"]) {
    await expect(2, new RegExp(`${variable}.*not safe to ignore`), job, store, { [variable]: "require" });
  }
});

test("wrong settings are named, and never repeated", async () => {
  const at = `127.0.0.1:${server.port}`;
  await expect(1, /check the user, the password/, job, `postgres://secret:hunter2@${at}/postgres?scope=a`);
  await expect(1, /database that does not exist/, job, url.replace(/postgres$/, "absent?scope=a"));
  await expect(1, /out of reach/, ["status"], urlAt(await freePort(), "secret:hunter2"));
  await expect(1, /does not exist/, ["status"], `${url}?leasekit_schema=absent`);
  await expect(2, /%40 for @/, job, `postgres://secret:p@hunter2@${at}/postgres`);
  await expect(2, /%2F for \//, job, `postgres://secret:hunter2/x@${at}/postgres`);
  await expect(2, /"sslmod".*not safe to ignore/, job, `${url}?sslmod=require`);
  await expect(2, /postgres:\/\//, job, `postgre://secret:hunter2@${at}/postgres`);
  await expect(2, /postgres:\/\//, ["status"], `host=127.0.0.1 password=hunter2`);
});

test("what `schema` prints is all that a worker needs", async () => {
  const store = `${urlAt(server.port, "limited")}?scope=a&leasekit_schema=${newSchema()}`;
  await server.query("CREATE ROLE limited LOGIN");
  await expect(1, /leasekit schema/, job, store);
  await server.query((await expect(0, /GRANT USAGE .* TO "limited"/, ["schema"], store)).output);
  await expect(0, /finished/, job, store);
});
