import assert from "node:assert/strict";
import { test } from "node:test";
import { election } from "leasekit";
import { zookeeper } from "leasekit/zookeeper";
import { engine } from "../../../js/dist/engine/index.js";
import { loadDriver } from "../../../js/dist/recipes/zookeeper/driver.js";
import { Session } from "../../../js/dist/recipes/zookeeper/session.js";
import { startBackend } from "./support/servers.js";

test("a watch that ZooKeeper grants after its session was closed is answered as expired", async (t) => {
  const server = await startBackend("zk");
  t.after(() => server.stop());
  const driver = loadDriver();
  const session = new Session({ driver, servers: server.at().store.replace("zk://", "") }, 40_000);
  t.after(session.retain());
  const call = (operation, watch) =>
    new Promise((reply) => session.call({ operation, path: "/", data: "", watch }, reply));
  while (!(await call("connect", false)).zookeeper);

  const listing = call("list", true);
  session.close();
  assert.equal((await listing).zookeeper?.code, driver.Exception.SESSION_EXPIRED);
});

test("when the engine traps in a leader, its work is told first and then the next one leads", async (t) => {
  const server = await startBackend("zk");
  t.after(() => server.stop());
  const candidate = () => election(zookeeper(server.at().store.replace("zk://", "")), "a", { logger: { warn() {} } });
  const first = await candidate().campaign();
  assert.throws(() => engine().call(() => assert.fail("a trap")), /WASM engine failed/);
  assert.ok(first.signal.aborted);
  const next = await candidate().campaign({ timeoutMs: 100_000 });
  assert.ok(next.token > first.token);
  await next.resign();
});

test("a session that one contender closes outlasts the others' notice by 0.3 of its timeout", async (t) => {
  const server = await startBackend("zk");
  t.after(() => server.stop());
  const open = async () => {
    const session = new Session({ driver: loadDriver(), servers: server.at().store.replace("zk://", "") }, 10_000);
    t.after(session.retain());
    const call = (operation) =>
      new Promise((reply) => session.call({ operation, path: "/b", data: "", watch: false }, reply));
    while (!(await call("connect")).zookeeper);
    return call;
  };
  const [holder, rival] = [await open(), await open()];
  await holder("create");
  const closedAt = performance.now();
  await holder("close");
  assert.equal((await holder("get")).zookeeper.code, loadDriver().Exception.SESSION_EXPIRED);
  while (!(await rival("exists")).zookeeper?.code);
  assert.ok(performance.now() - closedAt > 2900);
});
