// The changelog's steps for PostgreSQL, followed on a running fleet of the last release's npm package.
import assert from "node:assert/strict";
import { join } from "node:path";
import { test } from "node:test";
import { command, root } from "../../support/paths.js";
import { run, start } from "../../support/processes.js";
import { until } from "../../support/wait.js";
import { startPostgres, urlAt } from "../postgres/server.js";

const released = process.env.LEASEKIT_RELEASED_PACKAGE;
assert(released, "it needs the last release; run tests/run release faults");

for (const isOwner of [true, false]) {
  const who = isOwner ? "the workers replace the routines" : "an administrator replaces the routines";
  test(`every page is stored once through a deploy, a kill and a rollback, where ${who}`, async (t) => {
    const server = await startPostgres();
    t.after(server.stop);
    await server.query("CREATE TABLE pages (key text, page integer, worker text)");
    const launch = (folder, name, user, ...scope) => {
      const line = [join(root, "tests/system/faults/pager.js"), folder, urlAt(server.port, user), name, ...scope];
      const worker = Object.assign(start(process.execPath, line), { name });
      t.after(worker.kill);
      return worker;
    };
    /** Waits until all the keys, and the lock, have moved on under just these workers. */
    const shared = async (...workers) => {
      const names = workers.map(({ name }) => name).sort();
      const latest = "SELECT DISTINCT ON (key) worker FROM pages WHERE key <> 'turns' ORDER BY key, page DESC";
      const turns = "SELECT DISTINCT worker FROM pages WHERE key = 'turns'";
      await until(
        () => `${names} to share the work:\n${workers.map(({ output }) => output).join("")}`,
        async () => {
          const [holders, takers] = [await server.query(latest), await server.query(turns)];
          const hasShare = (name) => holders.filter(({ worker }) => worker === name).length === 12 / names.length;
          return names.every((name) => hasShare(name) && takers.some(({ worker }) => worker === name));
        },
        { everyMs: 500 },
      );
    };

    const old = [launch(released, "old-1"), launch(released, "old-2")];
    await shared(...old);
    if (!isOwner) {
      await server.query("CREATE ROLE app LOGIN; GRANT ALL ON pages TO app");
      await server.query(await run(command, ["schema", "--store", urlAt(server.port), "--role", "app"]));
    }
    const upgraded = (name) => launch(join(root, "js"), name, isOwner ? "postgres" : "app", "leases");
    const first = upgraded("new-1");
    await shared(...old, first);
    await old[0].kill();
    const second = upgraded("new-2");
    assert.equal((await old[1].stop()).code, 0);
    await shared(first, second);
    const back = launch(released, "old-3");
    await Promise.all([first.stop(), second.kill()]);
    await shared(back);
    await back.stop();

    const faulty =
      "SELECT key FROM pages GROUP BY key HAVING count(*) <> max(page) OR count(DISTINCT page) <> max(page)";
    assert.deepEqual(await server.query(faulty), []);
  });
}
