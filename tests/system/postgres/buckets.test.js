// The writes that state the number of buckets, on each store that machines can share.
import assert from "node:assert/strict";
import { after, test } from "node:test";
import { buckets, share } from "leasekit";
import { dynamodb } from "leasekit/dynamodb";
import { rebucket } from "leasekit/operate";
import { postgres } from "leasekit/postgres";
import { startDynoxide, tableName } from "../../support/dynoxide.js";
import { startWorker } from "../../support/share.js";
import { startPostgres } from "./server.js";

const [server, dynamo] = await Promise.all([startPostgres(), startDynoxide()]);
after(() => Promise.all([server.stop(), dynamo.stop()]));

const stores = {
  PostgreSQL: (t) => postgres({ pool: server.pool(t), scope: "users" }),
  DynamoDB: () => dynamodb({ client: dynamo.client(), table: tableName() }),
};
for (const [name, open] of Object.entries(stores)) {
  test(`rows without a number get one, which can be changed, on ${name}`, async (t) => {
    const store = open(t);
    const work = async (keys) => {
      const worker = startWorker(t, store, { keys, leaseDurationMs: 3000 });
      await worker.hold(keys.length - 1);
      await worker.stop();
    };
    const isRefused = (count) =>
      assert.rejects(share(store, { keys: buckets(count).keys }, assert.fail), new RegExp(`buckets, not ${count}`));
    // With a gap they are no buckets, so the rows are as an earlier version left them.
    await work(["bucket-0", "bucket-2"]);
    await work(buckets(4).keys);
    await isRefused(5);
    assert.ok((await rebucket(store, { buckets: 5, execute: true })).complete);
    await isRefused(4);
    await work(buckets(5).keys);
  });
}
