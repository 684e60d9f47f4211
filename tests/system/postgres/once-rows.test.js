// The writes that only `once` makes, on each store that processes can share.
import assert from "node:assert/strict";
import { join } from "node:path";
import { after, test } from "node:test";
import { once } from "leasekit";
import { dynamodb } from "leasekit/dynamodb";
import { status } from "leasekit/operate";
import { postgres } from "leasekit/postgres";
import { sqlite } from "leasekit/sqlite";
import { stall } from "../../support/clock.js";
import { startDynoxide } from "../../support/dynoxide.js";
import { scratch } from "../../support/paths.js";
import { newSchema, startPostgres } from "./server.js";

const [dynamo, database] = await Promise.all([startDynoxide(), startPostgres()]);
after(() => Promise.all([dynamo.stop(), database.stop()]));

const stores = {
  SQLite: () => sqlite(join(scratch(), "runs.db")),
  DynamoDB: () => dynamodb({ client: dynamo.client(), table: "runs" }),
  PostgreSQL: (t) => postgres({ pool: database.pool(t), schema: newSchema() }),
};

for (const [name, open] of Object.entries(stores)) {
  test(`${name} keeps a success that outlasted its turn, and more names than a row lists`, async (t) => {
    const store = open(t);
    const ask = async (period, work = () => {}, options = {}) =>
      (await once(store, "import", { period, logger: { warn() {} }, ...options }, work)).status;
    const odd = `it's "ä"\n\\`;
    assert.equal(await ask(odd, () => stall(3000), { leaseDurationMs: 3000 }), "ran");
    for (let n = 0; n < 101; n++) assert.equal(await ask(`file-${n}`), "ran");
    assert.deepEqual([await ask(odd), await ask("file-0"), await ask("file-100")], ["done", "done", "done"]);
    const { locks, leases } = await status(store);
    assert.deepEqual([locks.map(({ name, state }) => [name, state]), leases], [[["import", "free"]], []]);
  });
}
