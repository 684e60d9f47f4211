// What take plans do alike on every store.
import assert from "node:assert/strict";
import { test } from "node:test";
import { claim, plan, scan } from "leasekit/plan";

/** `open(t)` gives a store whose table does not exist yet. */
export function testPlans(where, open) {
  test(`${where}: takes are claimed, checkpointed, handed over and finished`, async (t) => {
    const store = open(t);
    const options = { table: "billing", keys: ["a", `b "\\ \u0000`], held: [], leaseDurationMs: 600_000 };
    // As they come from a planner that is elsewhere.
    const takes = async (worker) =>
      JSON.parse(JSON.stringify(plan({ ...options, worker, rows: await scan(store) }).takes));

    const creations = await takes("first");
    const leases = await Promise.all(creations.map((take) => claim(take, store)));
    assert.deepEqual([leases.length, await claim(creations[0], store)], [2, undefined]);

    const [request] = await takes("second");
    assert.deepEqual([request.reason, await claim(request, store)], ["handoff", undefined]);
    await Promise.all(leases.map((lease) => lease.checkpoint(`page of ${lease.key}`)));
    const asked = leases.find((lease) => lease.wanted);
    await asked.release();

    const next = await claim((await takes("second"))[0], store);
    assert.deepEqual([next.cursor, next.token > asked.token, asked.held], [`page of ${request.key}`, true, false]);
    await next.finish();
    assert.ok((await takes("third")).every((take) => take.key !== request.key));
  });
}
