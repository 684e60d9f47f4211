import { certificates } from "../../support/certificates.js";
// What production clusters have: several members, TLS and authentication.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { createServer } from "node:http";
import { test } from "node:test";
import { election, lock } from "leasekit";
import { etcd } from "leasekit/etcd";
import { command } from "../../support/paths.js";
import { fakeAws, run, start } from "../../support/processes.js";
import { sleep } from "../../support/wait.js";
import { ours } from "./support/contenders.js";
import { startEtcd, startEtcdCluster } from "./support/servers.js";

const OPTIONS = { logger: { warn() {} }, requestTimeoutMs: 60_000 };

test("TLS, client certificates and passwords, with tokens that a restart forgets", async (t) => {
  const [ca, cert, key] = await certificates();
  const client = ["--cacert", ca, "--cert", cert, "--key", key];
  const serverFlags = ["--trusted-ca-file", ca, "--cert-file", cert, "--key-file", key, "--client-cert-auth"];
  const server = await startEtcd({ tls: { client, server: serverFlags }, flags: ["--bcrypt-cost", "4"] });
  t.after(server.stop);
  const pem = { endpoints: server.url, ca: readFileSync(ca), cert: readFileSync(cert), key: readFileSync(key) };
  const credentials = { user: "app", password: 'p"ä\\ss' };
  const acquire = (options, name = "jobs/a") => lock(etcd(options), name, OPTIONS).run((turn) => turn.held);
  assert.ok(await acquire({ ...pem, ...credentials }), "a password does no harm while authentication is off");

  for (const line of [
    "user add root:root",
    "user grant-role root root",
    `user add app:${credentials.password}`,
    "role add app",
    "role grant-permission app readwrite jobs/ --prefix",
    "user grant-role app app",
    "auth enable",
  ]) {
    await server.ctl(...line.split(" "));
  }
  await assert.rejects(acquire({ ...pem, ca: undefined }), /certificate/);
  await assert.rejects(acquire({ endpoints: server.url, ca: pem.ca }), { name: "StoreError" });
  await assert.rejects(acquire(pem), { kind: "denied", message: /give a user/ });
  await assert.rejects(acquire({ ...pem, ...credentials, password: "wrong" }), { kind: "denied" });
  await assert.rejects(acquire({ ...pem, ...credentials }, "other"), {
    kind: "denied",
    message: /who may read and write/,
  });

  const candidate = election(etcd({ ...pem, ...credentials }), "jobs/a", { ...OPTIONS, leaseDurationMs: 60_000 });
  const leadership = await candidate.campaign();
  const flags = ["--store", `etcd://${server.address}`, ...client, "--user", "app"];
  const env = { ...fakeAws(), LEASEKIT_PASSWORD: credentials.password };
  await server.restart();
  await leadership.register("api", "here");
  assert.equal(await run(command, ["elect", "jobs/a", ...flags, "--resolve", "api"], { env }), "here\n");
  const waiter = start(command, ["elect", "-q", "jobs/a", ...flags, "--", "sh", "-c", 'echo "led$LEASEKIT_PASSWORD"'], {
    env,
  });
  await sleep(500);
  assert.equal(waiter.output, "");
  await leadership.resign();
  assert.deepEqual([(await waiter.closed).code, waiter.output], [0, "led\n"]);
});

test("holders and waiters move on when their member dies", async (t) => {
  const members = await startEtcdCluster();
  t.after(() => Promise.all(members.map((member) => member.stop())));
  const place = { store: `etcd://${members.map((member) => member.address)}`, env: fakeAws() };
  const [holder, waiter] = ["rust", "node"].map((language) => ours(language, "lock", place, "a", 12_000));
  t.after(() => Promise.all([holder.stop(), waiter.stop()]));
  await holder.acquire();
  const waiting = waiter.acquire();
  await sleep(1000);
  await members[0].stop();
  await sleep(12_000);
  assert.deepEqual([(await holder.add(0)).held, await holder.release()], [true, true]);
  await waiting;
  assert.ok((await waiter.token()) > (await holder.token()));
  assert.equal(
    await lock(etcd({ endpoints: members.map(({ address }) => `http://${address}`) }), "a", OPTIONS).tryAcquire(),
    undefined,
  );
});

test("a learner among the endpoints is passed over", async (t) => {
  const server = await startEtcd();
  t.after(() => server.stop());
  const learner = createServer((_, response) => {
    response.writeHead(400).end('{"code":9,"message":"etcdserver: rpc not supported for learner"}');
  });
  await new Promise((resolve) => learner.listen(0, "127.0.0.1", resolve));
  t.after(() => learner.close().closeAllConnections());
  const endpoints = [`http://127.0.0.1:${learner.address().port}`, server.url];
  const turn = await lock(etcd({ endpoints }), "a", OPTIONS).acquire();
  assert.ok(turn.held);
  await turn.release();
});
