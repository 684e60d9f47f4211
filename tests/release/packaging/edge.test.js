// Edge functions alone, in workerd and in Vercel's runtime, on real servers.
import assert from "node:assert/strict";
import { appendFileSync, cpSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { after, test } from "node:test";
import { EdgeVM } from "@edge-runtime/vm";
import { share } from "../../node_modules/leasekit/dist/index.js";
import { postgres } from "../../node_modules/leasekit/dist/postgres/index.js";
import { startDynoxide, tableName } from "../../support/dynoxide.js";
import { Journal } from "../../support/journal.js";
import { newProject } from "../../support/tarball.js";
import { sleep, until } from "../../support/wait.js";
import { newSchema, startPostgres } from "../../system/postgres/server.js";
import { startGateway } from "./support/gateway.js";
import { bundle } from "./support/job.js";
import { startWorkerd, WORKERD } from "./support/workerd.js";

const [project, dynamo, database] = await Promise.all([newProject({ drivers: [] }), startDynoxide(), startPostgres()]);
after(() => Promise.all([dynamo.stop(), database.stop()]));
cpSync(join(import.meta.dirname, "programs"), project, { recursive: true });

async function settingsFor(t, kind, routes) {
  const gateway = await startGateway(t, { pool: database.pool(t), dynamo, routes });
  return { kind, gateway, name: kind === "DynamoDB" ? tableName() : newSchema() };
}

/** Each of these returns how to call the function. workerd ends a request's timers and calls with its response. */
async function inWorkerd(t, source, settings) {
  const main = `${source} export default { fetch: async (request) => Response.json(await handle(await request.json())) };`;
  const { folder, wasm } = await bundle(project, main, { ...WORKERD, define: { SETTINGS: JSON.stringify(settings) } });
  const files = ["main.js", ...wasm.map(({ name }) => name)];
  const { url, server } = await startWorkerd(t, folder, files, { upstream: settings.gateway });
  t.after(() => assert.doesNotMatch(server.output, /different request|hung|Uncaught/));
  const call = async (given) => {
    const response = await fetch(url, { method: "POST", body: JSON.stringify(given) });
    assert.ok(response.ok, server.output);
    return response.json();
  };
  return Object.assign(call, { files });
}

/** This runtime cuts nothing off, so such a call has a sandbox of its own, which then reaches nothing more. */
async function inVercel(_, source, settings) {
  const { folder, wasm, code } = await bundle(project, `${source} globalThis.handle = handle;`, {
    format: "iife",
    conditions: ["edge-light", "worker", "browser"],
    wasmAs: (name) => `export default compiled["${name}"];`,
    define: { SETTINGS: JSON.stringify(settings) },
  });
  const compiled = Object.fromEntries(
    wasm.map(({ name }) => [name, new WebAssembly.Module(readFileSync(join(folder, name)))]),
  );
  const sandbox = () => {
    const extend = (context) => Object.assign(context, { compiled });
    return new EdgeVM({ codeGeneration: { strings: false, wasm: false }, extend, initialCode: code });
  };
  const shared = sandbox();
  return async (given) => {
    const vm = given.cutAt ? sandbox() : shared;
    const answer = JSON.parse(await vm.evaluate(`handle(${JSON.stringify(given)}).then(JSON.stringify)`));
    if (answer?.cut) vm.evaluate("fetch = () => new Promise(() => {}); setTimeout = () => 0");
    return answer;
  };
}

for (const [runtime, serve] of Object.entries({ workerd: inWorkerd, "Vercel's runtime": inVercel })) {
  for (const kind of ["DynamoDB", "PostgreSQL"]) {
    test(`calls in ${runtime} work off a scheduler on ${kind}, while some are cut off`, async (t) => {
      const keys = Array.from({ length: 12 }, (_, n) => `account-${n}`);
      const [totals, work] = [Object.fromEntries(keys.map((key) => [key, 2])), []];
      const routes = { "/total": (key) => totals[key], "/work": (it) => void work.push(it) };
      const call = await serve(t, 'import { handle } from "./edge-scheduler.js";', await settingsFor(t, kind, routes));

      await Promise.all(keys.map((key) => call({ call: "schedule", key })));
      const wakeAll = () => {
        for (const key of keys) totals[key] += 2;
        return Promise.all(keys.map((key) => call({ call: "wake", key })));
      };
      const cut = [];
      for (const cutAt of [1, 5, 9]) {
        await wakeAll();
        const [answer] = await Promise.all([call({ call: "runDue", cutAt }), wakeAll()]);
        cut.push(answer.cut);
      }
      assert.ok(cut.every(Boolean), `the calls were cut off in ${cut}`);
      await until("every key to sleep", async () => {
        await Promise.all([call({ call: "runDue" }), call({ call: "runDue" })]);
        return (await Promise.all(keys.map((key) => call({ call: "get", key })))).every((it) => it.state === "asleep");
      });

      for (const key of keys) {
        const own = work.filter((it) => it.key === key);
        assert.equal((await call({ call: "get", key })).cursor, String(totals[key]));
        assert.equal(new Set(own.map((it) => it.item)).size, totals[key], `every item of ${key}`);
        assert.ok(
          own.every((it, at) => at === 0 || BigInt(it.token) >= BigInt(own[at - 1].token)),
          `one run of ${key} at a time`,
        );
        assert.ok(own.length > totals[key] || !cut.includes(key), `the item of ${key} that was cut off is done again`);
      }
    });
  }
}

test("a function that only wakes loads neither a worker nor the main module", async (t) => {
  const source = `import { scheduler } from "leasekit/wake"; import { store } from "./edge-stores.js";
    const handle = (key) => scheduler(store, "sync").wake(key).then(() => scheduler(store, "sync").get(key));`;
  const call = await inWorkerd(t, source, await settingsFor(t, "PostgreSQL"));
  assert.equal((await call("a")).state, "due");
  assert.deepEqual(call.files.sort(), ["dynamodb-core.wasm", "main.js", "postgres-core.wasm", "wake-core.wasm"]);
});

test("a planner in workerd shares a fleet on PostgreSQL with Node workers, and no key has two holders", async (t) => {
  const [journal, keys, stop] = [new Journal(), Array.from({ length: 12 }, (_, n) => `k${n}`), new AbortController()];
  const note = (line) => appendFileSync(journal.path, `${line.join("\t")}\n`);
  const settings = await settingsFor(t, "PostgreSQL", { "/journal": note });
  const call = await inWorkerd(t, 'import { handle } from "./edge-planner.js";', settings);
  const store = postgres({ pool: database.pool(t), schema: settings.name, scope: "job" });
  const workers = ["node-1", "node-2"].map((worker) =>
    share(store, { keys, worker, leaseDurationMs: 4000, hurrySignal: stop.signal }, async (lease) => {
      let count = Number(lease.cursor?.split(":")[1] ?? 0);
      const event = (name) => note([name, worker, lease.key, lease.token, `0:${count}`]);
      for (event("start"); !lease.signal.aborted; await sleep(50)) {
        count++;
        event("work");
        await lease.checkpoint(`0:${count}`);
        event("ack");
      }
      event("end");
    }),
  );
  const nodeHasAll = () =>
    until(
      () => JSON.stringify(journal.spread()),
      () => journal.spread()["node-1"] === 6 && journal.spread()["node-2"] === 6,
    );
  try {
    for (const [worker, isCut] of Object.entries({ "edge-1": false, "edge-2": true, "edge-3": false })) {
      await nodeHasAll();
      await call({ worker, keys, checkpoints: 60, isCut });
    }
    await nodeHasAll();
  } finally {
    stop.abort();
    await Promise.all(workers);
  }
  assert.deepEqual(journal.violations({ interrupted: ["edge-2"] }), []);
  assert.equal(new Set(journal.holds().map((hold) => hold.worker)).size, 5);
});
