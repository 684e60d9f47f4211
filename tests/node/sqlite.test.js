import assert from "node:assert/strict";
import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { StoreError, share } from "leasekit";
import { sqlite } from "leasekit/sqlite";
import { Database, sqliteItems } from "../support/drivers.js";
import { root, scratch } from "../support/paths.js";
import { run } from "../support/processes.js";
import { startWorker, tamper } from "../support/share.js";
import { aborted, sleep } from "../support/wait.js";

const newPath = () => join(scratch(), "leases.db");
const refuses = (path, message) =>
  assert.rejects(share(sqlite(path), { keys: ["a"] }, assert.fail), {
    constructor: StoreError,
    kind: "invalid",
    message,
  });

test("a file that is not leasekit's is refused and left as it is", async () => {
  const [text, foreign, newer] = [newPath(), newPath(), newPath()];
  writeFileSync(text, "these are my notes, and they are long enough to be no empty database");
  new Database(foreign).exec("CREATE TABLE customers (name)").close();
  new Database(newer).exec("PRAGMA application_id = 1280002388; PRAGMA user_version = 2").close();
  for (const [path, message] of [
    [text, /not a database/],
    [foreign, /another application's database/],
    [newer, /upgrade leasekit/],
  ]) {
    const before = readFileSync(path);
    await refuses(path, message);
    assert.deepEqual(readFileSync(path), before);
  }
});

test("a driver whose SQLite can lose commits is refused before a file is made", (t) => {
  const { prepare } = Database.prototype;
  t.mock.method(Database.prototype, "prepare", function (sql) {
    return prepare.call(this, sql.replace("sqlite_version()", "'3.49.2'"));
  });
  const path = newPath();
  const message = /SQLite 3.49.2 can lose commits.*better-sqlite3 12.8/;
  assert.throws(() => sqlite(path), { constructor: StoreError, kind: "invalid", message });
  assert.ok(!existsSync(path));
});

test("a folder, or a file in a missing folder, is refused", async () => {
  await refuses(scratch(), /is a directory; name a file/);
  await refuses(join(scratch(), "missing/leases.db"), /does not exist; create that/);
});

test("scopes are separate tables, and the last worker to stop closes the file", async (t) => {
  const path = newPath();
  const shared = sqlite(path);
  const workers = [
    startWorker(t, shared, { keys: ["a"] }),
    startWorker(t, sqlite({ path, scope: "other" }), { keys: ["a"] }),
    startWorker(t, shared, { keys: ["b"] }),
  ];
  const holds = await Promise.all(workers.map((worker) => worker.hold()));
  for (const [index, worker] of workers.entries()) {
    await holds[index].checkpoint(`${index}`);
    await worker.stop();
  }
  assert.ok(!existsSync(`${path}-wal`));
  assert.deepEqual(
    sqliteItems(path)
      .map((item) => item.leasekitCursor.S)
      .sort(),
    ["0", "1", "2"],
  );
});

test("a write waits for another connection's lock without blocking the event loop, unless it is aborted", async (t) => {
  const path = newPath();
  const store = sqlite(path);
  await store.open();
  t.after(() => store.close());
  const other = new Database(path).exec("BEGIN IMMEDIATE");
  const controller = new AbortController();
  const abandoned = store.write({ key: "b", expect: [], patch: [], delete: false }, { signal: controller.signal });
  const waiting = tamper(store, "a", {});
  await sleep(50);
  controller.abort();
  await assert.rejects(abandoned, { name: "AbortError" });
  other.exec("COMMIT").close();
  assert.equal((await waiting).applied, true);
  assert.equal(await store.get("b"), undefined);
});

test("a file that stays locked ends the hold, and the worker recovers by itself", async (t) => {
  const path = newPath();
  const worker = startWorker(t, sqlite(path), { keys: ["a"], leaseDurationMs: 2000 });
  const lease = await worker.hold();
  const other = new Database(path).exec("BEGIN IMMEDIATE");
  assert.equal((await aborted(lease.signal)).reason, "expired");
  other.exec("COMMIT").close();
  assert.ok((await worker.hold(1)).token > lease.token);
});

test("processes that start at once on a new file lose no write", async () => {
  const path = newPath();
  const code = `
    const store = require("leasekit/sqlite").sqlite(process.argv[1]);
    setTimeout(async () => {
      await store.open();
      const patch = [{ attribute: "n", edit: "increment" }];
      for (let n = 0; n < 20; n++) await store.write({ key: "a", expect: [], patch, delete: false });
      await store.close();
    }, Math.max(0, ${Date.now() + 1000} - Date.now()));`;
  await Promise.all(
    Array.from({ length: 6 }, () => run(process.execPath, ["-e", code, path], { cwd: join(root, "tests") })),
  );
  assert.equal(sqliteItems(path)[0].n.N, "120");
});
