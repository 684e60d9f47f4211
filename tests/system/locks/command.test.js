// `leasekit lock` and `leasekit elect`.

import assert from "node:assert/strict";
import { after, before, describe, test } from "node:test";
import { command, scratch } from "../../support/paths.js";
import { freePort, start } from "../../support/processes.js";
import { startRelay } from "../../support/relay.js";
import { until } from "../../support/wait.js";
import { KINDS, startBackend } from "./support/servers.js";

const sh = (script) => ["--", "sh", "-c", script];
const FOREVER = sh('echo "started $LEASEKIT_TOKEN"; exec sleep 600');
const says = (child, pattern) =>
  until(
    () => `${pattern} in ${child.output}`,
    () => child.output.match(pattern),
  );
const result = async (child) => [(await child.closed).code, child.output];

for (const kind of KINDS) {
  describe(kind, { concurrency: true }, () => {
    let server;
    before(async () => (server = await startBackend(kind)));
    after(() => server.stop());
    const leasekit = ([verb, name, ...rest], port) =>
      start(command, [verb, name, "--store", server.at(port).store, ...rest], { env: server.at(port).env });

    test("CMD's status is passed on, and a wait that runs out has its own", async () => {
      assert.deepEqual(await result(leasekit(["lock", "/status", "-q", ...sh("echo out; exit 7")])), [7, "out\n"]);
      const holder = leasekit(["lock", "/status", ...FOREVER]);
      await says(holder, /started \d+/);
      for (const wait of ["0", "200ms"]) {
        const [code, output] = await result(leasekit(["lock", "/status", "--wait", wait, ...sh("echo ran")]));
        assert.deepEqual([code, /held by someone else/.test(output), /^ran/m.test(output)], [75, true, false]);
      }
      holder.signal("SIGTERM");
      assert.equal((await holder.closed).code, 143);
      assert.deepEqual(await result(leasekit(["lock", "/status", "--wait", "0", "--", "true"])), [0, ""]);
    });

    test("a try from a fresh process wins a dead holder's lock", async () => {
      const holder = leasekit(["lock", "/dead", "--lease-duration", "2s", ...FOREVER]);
      await says(holder, /started/);
      await holder.kill();
      const attempt = () => leasekit(["lock", "/dead", "--lease-duration", "2s", "--wait", "0", "--", "true"]).closed;
      await until("a try to win", async () => (await attempt()).code === 0, { everyMs: 500 });
    });

    test("a leader's value and address show until it resigns", async () => {
      const observer = leasekit(["elect", "/vote", "--observe"]);
      await says(observer, /^null\n/m);
      const leader = leasekit(["elect", "/vote", "--value", "-wéb 1", "--register", "api=10.0.0.7:80", ...FOREVER]);
      const [, token] = await says(leader, /started (\d+)\n/);
      const [, json] = await result(leasekit(["elect", "/vote", "--leader"]));
      assert.deepEqual(JSON.parse(json), { value: "-wéb 1", token, services: { api: "10.0.0.7:80" } });
      assert.deepEqual(await result(leasekit(["elect", "/vote", "--resolve", "api"])), [0, "10.0.0.7:80\n"]);
      await says(observer, /10.0.0.7/);
      await leader.stop();
      await says(observer, /\nnull\n$/);
      assert.equal((await leasekit(["elect", "/vote", "--resolve", "api"]).closed).code, 75);
      await observer.stop();
    });

    if (kind === "sqlite") return;

    test("a CMD that ignores SIGTERM is dead before a rival starts", async (t) => {
      const relay = await startRelay(server.port);
      t.after(relay.stop);
      const stubborn = sh('trap "echo warned" TERM; echo "pid $$"; while :; do sleep 0.05; done');
      const holder = leasekit(["lock", "/cut", "--lease-duration", "4s", ...stubborn], relay.port);
      const [, pid] = await says(holder, /pid (\d+)\n/);
      relay.cut();
      const rival = leasekit(["lock", "/cut", "--lease-duration", "4s", ...sh(`! kill -0 ${pid} 2>/dev/null`)]);
      assert.deepEqual([(await rival.closed).code, (await holder.closed).code], [0, 76]);
      assert.match(holder.output, /warned/);
    });

    test("with --again a leader that lost runs CMD anew", async (t) => {
      const relay = await startRelay(server.port);
      t.after(relay.stop);
      const leader = leasekit(["elect", "/again", "--again", "--lease-duration", "2s", ...FOREVER], relay.port);
      await says(leader, /started/);
      relay.cut();
      await says(leader, /campaigning again/);
      relay.mend();
      const [, first, second] = await says(leader, /started (\d+)\n.*started (\d+)\n/s);
      assert.ok(BigInt(second) > BigInt(first));
      await leader.stop();
    });

    if (kind !== "etcd") return;

    test("a signal ends a wait, and leaves no key behind", async () => {
      const keys = async () => (await server.ctl("get", "signal/", "--prefix", "--keys-only")).split(/\n+/).length - 1;
      const holder = leasekit(["lock", "signal", ...FOREVER]);
      await says(holder, /started/);
      const waiter = leasekit(["lock", "signal", "--", "true"]);
      await until("the waiter's key", async () => (await keys()) === 2);
      assert.deepEqual([(await waiter.stop()).code, await keys()], [143, 1]);
      await holder.stop();
    });
  });
}

test("bad input names its cause, and CMD does not run", async () => {
  const nowhere = `127.0.0.1:${await freePort()}`;
  for (const [args, status, cause] of [
    [["lock", ""], 2, /the name has 0 bytes/],
    [["lock", "a", "--store", "redis://a"], 2, /--store is of no known kind/],
    [["lock", "a", "--wait", "-1s"], 2, /positive number and a unit/],
    [["lock", "a", "--user", "me"], 2, /for etcd and ZooKeeper only/],
    [["lock", "a", "--store", `etcd://${nowhere}`, "--user", "me"], 2, /LEASEKIT_PASSWORD/],
    [["lock", "a", "--store", `etcd://${nowhere}`, "--cacert", "missing.pem"], 2, /"missing.pem" cannot be read/],
    [["lock", "a//b", "--store", `zk://${nowhere}`], 2, /is no ZooKeeper path/],
    [["lock", "a", "--store", `etcd://${nowhere}`, "--wait", "0"], 1, new RegExp(nowhere)],
    [["elect", "a", "--store", `zk://${nowhere}`, "--lease-duration", "1s"], 1, new RegExp(nowhere)],
    [["elect", "a", "--register", "api"], 2, /write it like/],
  ]) {
    const [code, output] = await result(start(command, [...args, ...sh("echo CMD ran")], { cwd: scratch() }));
    assert.deepEqual(
      [code, cause.test(output), output.includes("CMD ran")],
      [status, true, false],
      `${args}: ${output}`,
    );
  }
  assert.equal((await start(command, ["lock", "a", "--", "no-such-program"], { cwd: scratch() }).closed).code, 127);
});
