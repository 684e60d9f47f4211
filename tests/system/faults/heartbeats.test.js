// Real workers with heartbeats, beside the released npm package, judged by what their handlers recorded.
import assert from "node:assert/strict";
import { test } from "node:test";
import { startDynoxide, tableName } from "../../support/dynoxide.js";
import { command } from "../../support/paths.js";
import { run } from "../../support/processes.js";
import { startProxy } from "../../support/proxy.js";
import { until } from "../../support/wait.js";
import { Fleet } from "../../support/workers.js";

const keys = Array.from({ length: 1000 }, (_, n) => `key-${n}`);
assert(process.env.LEASEKIT_RELEASED_PACKAGE, "it needs the last release; run tests/run release faults");

process.env.FREEZE_MS = "0";
process.env.NODE_OPTIONS = `--import=${new URL("freeze.js", import.meta.url)}`;

test("1,000 keys have one holder through deploys, kills, pauses and a cut-off table", async (t) => {
  const dynamo = await startDynoxide();
  t.after(dynamo.stop);
  const table = tableName();
  // Renewals and checkpoints of so many keys must leave room for the handoffs, on a busy machine too.
  const pace = { leaseDurationMs: 20_000, pauseMs: 30_000 };
  const fleet = new Fleet(t, { store: `dynamodb://${table}`, endpoint: dynamo.endpoint, keys, ...pace });
  const proxies = { node: await startProxy(t, dynamo.endpoint), native: await startProxy(t, dynamo.endpoint) };
  const longRows = async () => (await dynamo.items(table)).filter((row) => row.leasekitDurationMs?.N === "86400000");
  const began = performance.now();
  const shared = async (step, ...names) => {
    await fleet.balancesOver(names);
    t.diagnostic(`${Math.round((performance.now() - began) / 1000)} s: ${step}`);
  };

  const old = [await fleet.start("released", { name: "old-1" }), await fleet.start("released", { name: "old-2" })];
  await shared("released workers", "old-1", "old-2");

  const node = await fleet.start("node", { heartbeats: true, endpoint: proxies.node.endpoint });
  await old[0].stop();
  const native = await fleet.start("native", { heartbeats: true, endpoint: proxies.native.endpoint });
  await old[1].stop();
  await shared("heartbeats turned on", "node", "native");
  await until("every row to be long", async () => (await longRows()).length === keys.length, { everyMs: 1000 });

  const released = await fleet.start("released");
  const component = await fleet.start("component", { heartbeats: true });
  await shared("a released worker joined", "node", "native", "released", "component");
  const pause = [command, ["pause", keys[0], "--store", `dynamodb://${table}`, "--execute"], { env: dynamo.env }];
  await assert.rejects(run(...pause), /ended with 3:.*"released#\w+" sends no heartbeats/s);

  await component.kill();
  const spare = await fleet.start("node", { name: "spare", heartbeats: true });
  await shared("a worker killed", "node", "native", "released", "spare");

  node.signal("SIGHUP");
  native.signal("SIGSTOP");
  await until("node to stop", async () => /^\s*T/.test(await run("ps", ["-o", "stat=", "-p", `${node.pid}`])));
  await shared("two workers paused", "released", "spare");
  for (const worker of [node, native]) worker.signal("SIGCONT");
  await released.kill();
  await shared("both back, and the released worker killed", "node", "native", "spare");

  const cutOff = (proxy, name) => {
    proxy.intercept = ({ body, forward }) => (JSON.parse(body).TableName === name ? "hang" : forward());
  };
  const said = [node.output.length, native.output.length];
  cutOff(proxies.node, `${table}-leasekit`);
  cutOff(proxies.native, table);
  await shared("each cut off from one table", "spare");
  assert.match(node.output.slice(said[0]), /worker rows confirmed no heartbeat/);
  assert.match(native.output.slice(said[1]), /the lease table does not answer/);
  for (const proxy of Object.values(proxies)) cutOff(proxy, null);
  await shared("both back", "node", "native", "spare");

  await fleet.start("released", { name: "old-3" });
  await Promise.all([node.stop(), native.stop()]);
  await fleet.start("node", { name: "short" });
  await spare.stop();
  await shared("heartbeats turned off", "old-3", "short");
  assert.deepEqual(await longRows(), []);

  const interrupted = ["old-1", "old-2", "old-3", "short", "node", "native", "component", "spare", "released"];
  assert.deepEqual(fleet.journal.violations({ interrupted }), []);
  t.diagnostic(`${fleet.journal.holds().length} holds`);
});
