import assert from "node:assert/strict";
import { test } from "node:test";
import { loadDriver } from "../../js/dist/recipes/zookeeper/driver.js";
import { Session } from "../../js/dist/recipes/zookeeper/session.js";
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
