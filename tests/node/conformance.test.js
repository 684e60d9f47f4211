import assert from "node:assert/strict";
import { join } from "node:path";
import { test } from "node:test";
import { memory } from "leasekit";
import { dynamodb } from "leasekit/dynamodb";
import { sqlite } from "leasekit/sqlite";
import { apply, checkConformance, Nonconformance } from "leasekit/store";
import { sqliteItems } from "../support/drivers.js";
import { startDynoxide } from "../support/dynoxide.js";
import { scratch } from "../support/paths.js";

test("the memory store conforms", async () => {
  const store = memory();
  await checkConformance(store);
  assert.deepEqual((await store.scan()).rows, []);
});

test("the SQLite store conforms", async () => {
  const path = join(scratch(), "leases.db");
  await checkConformance(sqlite(path));
  assert.deepEqual(sqliteItems(path), []);
});

test("the DynamoDB store conforms", async (t) => {
  const dynamo = await startDynoxide();
  t.after(dynamo.stop);
  await checkConformance(dynamodb({ client: dynamo.client(), table: "leases" }));
  assert.deepEqual(await dynamo.items("leases"), []);
});

const unconditional = (write) => ({ ...write, expect: [] });
const broken = {
  "ignores conditions": [
    /expects a row creates none/,
    (good) => ({ write: (write) => good.write(unconditional(write)) }),
  ],
  "checks and writes in two steps": [
    /wins a race/,
    (good) => ({
      async write(write) {
        const outcome = apply(await good.get(write.key), write);
        return outcome.applied ? good.write(unconditional(write)) : outcome;
      },
    }),
  ],
  "folds the case of keys": [
    /key of its own/,
    (good) => ({ write: (write) => good.write({ ...write, key: write.key.toLowerCase() }) }),
  ],
  "stops after one page": [
    /every row once/,
    (good) => ({ scan: async () => ({ rows: (await good.scan()).rows.slice(0, 1000) }) }),
  ],
  "answers in the wrong shape": [/must give \{ applied, row \}/, () => ({ write: async () => true })],
  throws: [/a call failed: broken/, () => ({ get: () => assert.fail("broken") })],
};

for (const [fault, [message, breakIt]] of Object.entries(broken)) {
  test(`the suite catches a store that ${fault}`, async () => {
    const good = memory();
    await assert.rejects(checkConformance({ ...good, ...breakIt(good) }), { constructor: Nonconformance, message });
  });
}

test("a signal ends the suite on a store that hangs", async () => {
  const controller = new AbortController();
  const get = () => new Promise(() => controller.abort(new Error("enough")));
  await assert.rejects(checkConformance({ ...memory(), get }, { signal: controller.signal }), /enough/);
});
