// etcd and ZooKeeper when they are away, silent or wrong, and when they come back.

import assert from "node:assert/strict";
import dns from "node:dns";
import { connect, createServer } from "node:net";
import { after, before, describe, test } from "node:test";
import { election, lock } from "leasekit";
import { command } from "../../support/paths.js";
import { freePort, start } from "../../support/processes.js";
import { until } from "../../support/wait.js";
import { open } from "./support/open.js";
import { startBackend } from "./support/servers.js";

const OPTIONS = { leaseDurationMs: 3000, logger: { warn() {} } };

/** Serves each connection with `accept`, until the test ends. */
async function listen(t, accept, port = 0) {
  const sockets = [];
  const server = createServer((socket) => sockets.push(socket.on("error", () => {})) && accept(socket));
  await new Promise((resolve) => server.listen(port, "127.0.0.1", resolve));
  t.after(() => server.close() && sockets.map((socket) => socket.destroy()));
  return { port: server.address().port, sockets };
}

for (const kind of ["etcd", "zk"]) {
  describe(kind, () => {
    let server;
    before(async () => (server = await startBackend(kind)));
    after(() => server.stop());
    const pass = (socket) => {
      const upstream = connect(server.port, "127.0.0.1").on("error", () => {});
      socket.on("close", () => upstream.destroy());
      return socket.pipe(upstream).pipe(socket);
    };

    test("a wait outlasts a server that is not up yet", async (t) => {
      const port = await freePort();
      const { store } = server.at(port);
      const warnings = [];
      const options = { ...OPTIONS, logger: { warn: (message) => warnings.push(message) } };
      const node = lock(await open(store), "/early", options).run((turn) => turn.held, { timeoutMs: 600_000 });
      const rust = start(command, ["lock", "/early", "--store", store, "--wait", "10m", "--", "true"]);
      await until("both to say so", () => warnings.length > 0 && rust.output.includes("will try again"));
      await listen(t, pass, port);
      assert.deepEqual([await node, (await rust.closed).code], [true, 0]);
    });

    test("a server that is silent or talks nonsense is passed over", async (t) => {
      const silent = await listen(t, () => {});
      const babbling = await listen(t, (socket) => socket.write(Buffer.from([0, 0, 0, 4, 0, 0, 0, 0, 0])));
      const store = `${server.at(silent.port).store},127.0.0.1:${babbling.port},${server.address}`;
      const flags = ["--store", store, "--lease-duration", "3s", "--wait", "10m"];
      const rust = start(command, ["lock", "/past", ...flags, "--", "true"]);
      assert.equal(await lock(await open(store), "/past", OPTIONS).run(() => "ran", { timeoutMs: 600_000 }), "ran");
      assert.equal((await rust.closed).code, 0, rust.output);
      if (kind === "zk")
        await assert.rejects(lock(await open(server.at(babbling.port).store), "/a", OPTIONS).tryAcquire());
    });

    test("a mistyped host fails at once, unless another is right", async (t) => {
      const unknown = Object.assign(new Error("getaddrinfo ENOTFOUND mistyped"), { code: "ENOTFOUND" });
      t.mock.method(dns, "lookup", (_host, _options, done) => setImmediate(done, unknown));
      const take = async (store) =>
        lock(await open(store), "/typo", OPTIONS).run(() => "ran", { timeoutMs: 3_600_000 });
      await assert.rejects(take(`${kind}://mistyped:1,mistyped:2`), /ENOTFOUND/);
      assert.equal(await take(`${kind}://mistyped:1,${server.address}`), "ran");
    });

    if (kind === "etcd") {
      test("idle connections that have died in silence cost one timeout, not one each", async (t) => {
        const relay = await listen(t, pass);
        const backend = await open(server.at(relay.port).store);
        const patient = { ...OPTIONS, requestTimeoutMs: 60_000 };
        await Promise.all(Array.from({ length: 20 }, () => election(backend, "idle", patient).leader()));
        let swallowed = 0;
        for (const socket of relay.sockets)
          socket
            .unpipe()
            .once("data", () => swallowed++)
            .resume();
        await lock(backend, "idle", OPTIONS).run(() => {}, { timeoutMs: 600_000 });
        assert.deepEqual([relay.sockets.length > 20, swallowed], [true, 1]);
      });
    }

    test("observers and candidates go on when the server comes back empty", async (t) => {
      const { store } = server.at();
      const stop = new AbortController();
      t.after(() => stop.abort());
      const backend = await open(store);
      // The old server has to be well ahead of anything that the new one will see.
      for (let turn = 0; turn < 30; turn++) await lock(backend, "/busy", OPTIONS).run(() => {});
      let terms = 0;
      const candidate = election(await open(store), "/empty", OPTIONS);
      const leading = candidate.lead(async (leadership) => {
        await leadership.proclaim(`term ${++terms}`);
        await leadership.ended;
      });
      let seen;
      const observing = (async () => {
        for await (const leader of election(backend, "/empty", OPTIONS).observe({ signal: stop.signal }))
          seen = leader?.value;
      })();
      const rust = start(command, ["elect", "/empty", "--store", store, "--lease-duration", "3s", "--observe"]);
      t.after(() => rust.stop());
      const agree = () => seen === `term ${terms}` && rust.output.includes(`"term ${terms}"`);
      await until("the first leader", agree);
      const earlier = terms;
      await server.restart({ empty: true });
      await until(
        () => `a new leader, after ${seen} and ${rust.output}`,
        () => terms > earlier && agree(),
      );
      stop.abort();
      await Promise.all([candidate.close(), candidate.resign(), leading, observing]);
    });
  });
}
