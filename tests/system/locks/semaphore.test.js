// Node, the command and the real Curator share the permits of one semaphore, on each real back end.
import assert from "node:assert/strict";
import { test } from "node:test";
import { lock } from "leasekit";
import { dynamodb } from "leasekit/dynamodb";
import { etcd } from "leasekit/etcd";
import { sqlite } from "leasekit/sqlite";
import { zookeeper } from "leasekit/zookeeper";
import { clientFor } from "../../support/dynoxide.js";
import { command } from "../../support/paths.js";
import { start } from "../../support/processes.js";
import { until } from "../../support/wait.js";
import { peer } from "./support/contenders.js";
import { KINDS, startBackend } from "./support/servers.js";

const OPEN = {
  sqlite: (backend) => sqlite(backend.at().store.slice("sqlite:".length)),
  dynamodb: ({ address }) => dynamodb({ client: clientFor(`http://${address}`), table: "locks" }),
  etcd: ({ url }) => etcd({ endpoints: [url] }),
  zk: ({ address }) => zookeeper({ servers: address }),
};

for (const kind of KINDS) {
  test(`three permits on ${kind}`, async (t) => {
    const backend = await startBackend(kind);
    const [{ store, env }, own, others] = [backend.at(), OPEN[kind](backend), []];
    t.after(() => Promise.all(others.map((stop) => stop())).then(backend.stop));
    const launch = (permits) => {
      const flags = ["--permits", permits, "--store", store, "--lease-duration", "4s"];
      const child = start(command, ["lock", "/partner", ...flags, "--", "sh", "-c", "echo holds; exec sleep 600"], {
        env,
      });
      others.push(child.kill);
      return Object.assign(child, {
        holds: () =>
          until(
            () => child.output,
            () => /^holds$/m.test(child.output),
          ),
      });
    };
    const partner = lock(own, "/partner", { permits: 3 });
    const doomed = launch("3");
    await doomed.holds();
    const turns = await Promise.all([partner.acquire(), partner.acquire()]);
    assert.equal(await partner.tryAcquire(), undefined);

    for (const permits of ["1", "5"]) {
      const wrong = launch(permits);
      assert.equal((await wrong.closed).code, 1);
      assert.match(wrong.output, /in use with 3 as its number of permits/);
    }

    await doomed.kill();
    turns.push(await partner.acquire());
    assert.ok(turns.every((turn) => turn.held));
    if (kind === "zk") {
      const curator = peer("semaphore", backend, "/partner");
      others.push(curator.stop);
      await turns.pop().release();
      await curator.acquire();
      assert.equal(await partner.tryAcquire(), undefined);
      await curator.release();
      turns.push(await partner.acquire());
      let hasCome = false;
      const waiting = curator.acquire().then(() => (hasCome = true));
      await assert.rejects(lock(own, "/partner", { permits: 3 }).acquire({ timeoutMs: 1000 }), {
        name: "WaitTimedOut",
      });
      assert.equal(hasCome, false);
      await turns.pop().release();
      await waiting;
      await curator.release();
    }
    await Promise.all(turns.map((turn) => turn.release()));
    await lock(own, "/partner", { permits: 5 }).run((turn) => assert.ok(turn.held));
  });
}
