// The Cloudflare Worker example, in workerd, against a DynamoDB server.
import assert from "node:assert/strict";
import { copyFileSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { after, test } from "node:test";
import { kclRows, startDynoxide } from "../../support/dynoxide.js";
import { root } from "../../support/paths.js";
import { start } from "../../support/processes.js";
import { installedProject } from "../../support/tarball.js";
import { until } from "../../support/wait.js";
import { bundle } from "./support/job.js";
import { startWorkerd, WORKERD } from "./support/workerd.js";

const example = join(root, "js/examples/cloudflare-worker");
const [project, dynamo] = await Promise.all([installedProject(), startDynoxide()]);
after(dynamo.stop);

const unowned = (key, more) => ({
  leaseKey: { S: key },
  leaseCounter: { N: "0" },
  checkpoint: { S: "TRIM_HORIZON" },
  ownerSwitchesSinceCheckpoint: { N: "0" },
  ...more,
});

async function startPlanner(t, table, vars) {
  const { folder, wasm } = await bundle(project, readFileSync(join(example, "worker.js"), "utf8"), WORKERD);
  const [, binding, className] = readFileSync(join(example, "wrangler.toml"), "utf8").match(
    /name = "(\w+)"\nclass_name = "(\w+)"/,
  );
  const { url, server } = await startWorkerd(t, folder, ["main.js", ...wasm.map(({ name }) => name)], {
    upstream: new URL(dynamo.endpoint).host,
    durable: { binding, className },
    vars: {
      AWS_ACCESS_KEY_ID: "fake",
      AWS_SECRET_ACCESS_KEY: "fake",
      AWS_REGION: "us-east-1",
      DYNAMODB_ENDPOINT: dynamo.endpoint,
      LEASE_DURATION_MS: "3000",
      PLAN_TOKEN: "secret",
      TABLE: table,
      ...vars,
    },
  });
  const post = (body, token = "secret") =>
    fetch(url, { method: "POST", headers: { authorization: `Bearer ${token}` }, body: JSON.stringify(body) });
  return { url, server, post, ask: async (body) => (await post(body)).json() };
}

test("a dead KCL fleet's leases expire by the server's memo, and each planned claim applies once", async (t) => {
  const rows = kclRows("compat-steady.leases.json");
  const table = await dynamo.loadTable(rows);
  const { ask } = await startPlanner(t, table);
  const expired = ({ takes }) => takes.filter(({ reason }) => reason === "expired");

  const first = await ask({ worker: "me" });
  assert.deepEqual([expired(first), first.memoStatus, first.memo], [[], "missing", undefined]);
  const takes = await until(
    "every lease to expire",
    async () => {
      const found = expired(await ask({ worker: "me" }));
      return found.length === rows.length && found;
    },
    { everyMs: 250 },
  );
  for (const { call, token } of takes) {
    const { Attributes } = await dynamo.call(call.operation, JSON.parse(call.body));
    assert.deepEqual([Attributes.leaseOwner.S, Attributes.leaseCounter.N], ["me", token]);
    await assert.rejects(dynamo.call(call.operation, JSON.parse(call.body)), /ConditionalCheckFailed/);
  }
});

test("followers claim what is planned, hand half to a newcomer, and take over from a dead one", async (t) => {
  const table = await dynamo.loadTable([unowned("a"), unowned("z")]);
  const { url } = await startPlanner(t, table, { KEYS: "a,b,c,d" });
  copyFileSync(join(example, "follower.js"), join(project, "follower.js"));
  const follower = () => {
    const env = { ...dynamo.env, PLAN_URL: url, PLAN_TOKEN: "secret" };
    const started = start(process.execPath, ["follower.js"], { cwd: project, env });
    t.after(started.kill);
    return started;
  };
  /** Waits until each follower works on that many keys, under the highest token that each key has had. */
  const share = (counts, ...followers) =>
    until(
      () => `shares of ${counts}:\n${followers.map(({ output }) => output).join("--\n")}`,
      () => {
        const newest = {};
        for (const [who, { output }] of followers.entries()) {
          for (const [, key, token] of output.matchAll(/working on (\w) with token (\d+)\n/g)) {
            assert.ok(newest[key]?.token !== +token || newest[key].who === who, "two followers have one token");
            if (!(newest[key]?.token > +token)) newest[key] = { who, token: +token };
          }
        }
        return counts.every((count, who) => Object.values(newest).filter((it) => it.who === who).length === count);
      },
    );

  const first = follower();
  await share([4], first);
  const second = follower();
  await share([2, 2], first, second);
  await first.kill();
  await share([0, 4], first, second);
});

test("a table of several pages is read to its end", async (t) => {
  const padding = { S: "x".repeat(300_000) };
  const table = await dynamo.loadTable(Array.from({ length: 9 }, (_, n) => unowned(`k${n}`, { padding })));
  assert.ok((await dynamo.call("Scan", { TableName: table })).LastEvaluatedKey);
  const { ask } = await startPlanner(t, table);
  assert.equal((await ask({ worker: "me" })).takes.length, 9);
});

test("a wrong token, a bad question and a missing table are each refused", async (t) => {
  const { url, post, ask, server } = await startPlanner(t, "missing");
  const responses = [fetch(url), post({ worker: "me" }, "secreT"), post(null), post({ worker: "me" })];
  assert.deepEqual(await Promise.all(responses.map(async (response) => (await response).status)), [405, 401, 400, 502]);
  assert.match((await ask({ worker: "me", held: "a" })).error, /held is the string/);
  await until("the cause in the log", () => server.output.includes("ResourceNotFound"));
});
