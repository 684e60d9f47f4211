import assert from "node:assert/strict";
import { join } from "node:path";
import { test } from "node:test";
import { startDynoxide, tableName } from "../../support/dynoxide.js";
import { scratch } from "../../support/paths.js";
import { Fleet } from "../../support/workers.js";

const keys = Array.from({ length: 30 }, (_, n) => `key-${n}`);
const CLEAN_EXIT = { code: 0, signal: null };

const stores = {
  "one DynamoDB table": async (t) => {
    const { endpoint, stop } = await startDynoxide();
    t.after(stop);
    return { store: `dynamodb://${tableName()}`, endpoint };
  },
  "one SQLite file": () => ({ store: `sqlite:${join(scratch(), "leases.db")}` }),
};

for (const [place, killed, stopped, survivor] of [
  ["one DynamoDB table", "native", "node", "component"],
  ["one SQLite file", "node", "component", "native"],
]) {
  test(`three kinds of worker share ${place}; ${killed} is killed and ${stopped} stops`, async (t) => {
    const fleet = new Fleet(t, { ...(await stores[place](t)), keys, leaseDurationMs: 8000 });
    const { journal } = fleet;
    const workers = {};
    for (const kind of ["component", "node", "native"]) workers[kind] = await fleet.start(kind);
    await fleet.spreadBecomes({ native: 10, component: 10, node: 10 });
    assert.deepEqual(journal.violations(), [], fleet.logs());

    const openHolds = (worker) => journal.holds().filter((hold) => hold.worker === worker && !hold.endLine);
    const successor = (former) =>
      journal.holds().find((hold) => hold.key === former.key && hold.startLine > former.startLine);

    await workers[killed].kill();
    await fleet.spreadBecomes({ [stopped]: 15, [survivor]: 15 });
    const orphans = openHolds(killed);
    assert.equal(orphans.length, 10);
    for (const orphan of orphans) {
      const next = successor(orphan);
      assert.ok(next.token > orphan.token);
      assert.ok(orphan.acked > 0 && next.from >= orphan.acked, `${orphan.key} resumes from its last checkpoint`);
    }

    const leaving = openHolds(stopped);
    assert.equal(leaving.length, 15);
    assert.deepEqual(await workers[stopped].stop(), CLEAN_EXIT, fleet.logs());
    await fleet.spreadBecomes({ [survivor]: 30 });
    for (const former of journal.holds().filter((hold) => hold.worker === stopped)) {
      assert.equal(successor(former).from, former.worked, `nothing of ${former.key} is replayed`);
    }

    assert.deepEqual(await workers[survivor].stop(), CLEAN_EXIT, fleet.logs());
    assert.deepEqual(journal.violations({ interrupted: [killed] }), [], fleet.logs());
  });
}

test("Python's threads and asyncio share a fleet with Node and Rust, through a kill, a pause and a stop", async (t) => {
  const place = await stores["one DynamoDB table"](t);
  const fleet = new Fleet(t, { ...place, keys: keys.slice(0, 12), leaseDurationMs: 4000 });
  const workers = {};
  for (const kind of ["node", "native", "threads", "asyncio"]) workers[kind] = await fleet.start(kind);
  await fleet.spreadBecomes({ node: 3, native: 3, threads: 3, asyncio: 3 });
  assert.deepEqual(fleet.journal.violations(), [], fleet.logs());

  for (const [kind, other] of [
    ["threads", "asyncio"],
    ["asyncio", "threads"],
  ]) {
    workers[kind].signal("SIGSTOP");
    await fleet.spreadBecomes({ node: 4, native: 4, [other]: 4 });
    workers[kind].signal("SIGCONT");
    await fleet.spreadBecomes({ node: 3, native: 3, threads: 3, asyncio: 3 });
  }
  await workers.asyncio.kill();
  await fleet.spreadBecomes({ node: 4, native: 4, threads: 4 });
  assert.deepEqual(await workers.threads.stop(), { code: 143, signal: null }, fleet.logs());
  await fleet.spreadBecomes({ node: 6, native: 6 });
  assert.deepEqual(fleet.journal.violations({ interrupted: ["threads", "asyncio"] }), [], fleet.logs());
});
