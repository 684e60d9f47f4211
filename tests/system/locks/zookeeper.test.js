// Sharing a ZooKeeper with other users and other recipes.

import assert from "node:assert/strict";
import { createRequire } from "node:module";
import { join } from "node:path";
import { after, test } from "node:test";
import { inspect, promisify } from "node:util";
import { election, lock } from "leasekit";
import { etcd } from "leasekit/etcd";
import { zookeeper } from "leasekit/zookeeper";
import { command, root } from "../../support/paths.js";
import { start } from "../../support/processes.js";
import { until } from "../../support/wait.js";
import { peer } from "./support/contenders.js";
import { startBackend } from "./support/servers.js";

const PATIENT = { logger: { warn() {} }, requestTimeoutMs: 60_000 };
const server = await startBackend("zk");
after(() => server.stop());
const leasekit = (verb, name, ...rest) =>
  start(command, [verb, name, "--store", server.at().store, ...rest], { env: { LEASEKIT_PASSWORD: "secret" } });

test("a path that another kind of recipe holds is refused, and is free again after it", async (t) => {
  const backend = zookeeper(server.address);
  const take = {
    lock: (path) => lock(backend, path, PATIENT).run(() => {}),
    elect: (path) => election(backend, path, PATIENT).lead(() => {}),
  };
  for (const [theirs, refused] of Object.entries({ reentrant: ["lock", "elect"], elect: ["lock"], lock: ["elect"] })) {
    const curator = peer(theirs, server, "/shared");
    t.after(curator.stop);
    await curator.acquire();
    for (const verb of refused) {
      await assert.rejects(take[verb]("/shared"), { kind: "invalid", message: /in use by another kind/ });
      const rust = leasekit(verb, "/shared", "--", "true");
      assert.deepEqual([(await rust.closed).code, /in use by another kind/.test(rust.output)], [1, true]);
    }
    await curator.release();
    for (const verb of refused) await take[verb]("/shared");
    await curator.stop();
  }
});

test("a holder gives its turn up, and says why, when another kind of recipe comes later", async (t) => {
  const curator = peer("reentrant", server, "/later");
  t.after(curator.stop);
  await curator.acquire();
  await curator.release();
  const warnings = [];
  const turn = await lock(zookeeper(server.address), "/later", {
    ...PATIENT,
    renewIntervalMs: 200,
    logger: { warn: (message) => warnings.push(message) },
  }).acquire();
  await curator.acquire();
  assert.equal((await turn.ended).reason, "taken");
  assert.match(warnings.join(), /in use by another kind/);
});

test("a user's nodes are its own, unless it leaves them open", async (t) => {
  const admin = createRequire(join(root, "js/package.json"))("node-zookeeper-client").createClient(server.address);
  admin.addAuthInfo("digest", Buffer.from("app:secret"));
  admin.connect();
  t.after(() => admin.close());
  const ask = (method, path) => promisify(admin[method]).call(admin, path);
  const schemes = async (path) => [
    ...(await ask("getACL", path)).map(({ id }) => id.scheme),
    ...(await Promise.all((await ask("getChildren", path)).map((name) => schemes(`${path}/${name}`)))).flat(),
  ];
  for (const [openAcl, scheme] of [
    [false, "digest"],
    [true, "world"],
  ]) {
    const backend = zookeeper({ servers: server.address, user: "app", password: "secret", openAcl });
    const flags = ["--user", "app", "--register", "api=here", ...(openAcl ? ["--open-acl"] : [])];
    const rust = leasekit("elect", `/rust-${scheme}/vote`, ...flags, "--", "sleep", "600");
    t.after(() => rust.stop());
    const node = election(backend, `/node-${scheme}/vote`, { ...PATIENT, services: { api: "here" } });
    t.after(() => node.close());
    await node.campaign();
    for (const folder of [`/node-${scheme}`, `/rust-${scheme}`]) {
      await until("the leader's news", () => election(backend, `${folder}/vote`, PATIENT).resolve("api"));
      assert.deepEqual(await schemes(folder), Array(4).fill(scheme), folder);
      const stranger = election(zookeeper(server.address), `${folder}/vote`, PATIENT).resolve("api");
      assert.equal(await stranger.catch((error) => error.kind), openAcl ? "here" : "denied");
    }
  }
});

test("no error, and no back end that is logged, shows a password", async () => {
  const { address } = server;
  const shown = [];
  for (const make of [
    () => zookeeper(`app:hunter2@${address}`),
    () => zookeeper({ servers: address, user: "app", password: "hunter2" }),
    () => zookeeper({ servers: address, user: "app", password: 2222222 }),
    () => lock(etcd(`http://app:hunter2@${address}`), "a"),
    () => etcd({ endpoints: `http://${address}`, user: "app", password: "hunter2" }),
    () => etcd({ endpoints: `http://${address}`, user: "app", password: 2222222 }),
  ]) {
    shown.push(inspect(await (async () => make())().catch((error) => error), { depth: null }));
  }
  for (const scheme of ["zk", "etcd"]) {
    const rust = start(command, ["lock", "a", "--store", `${scheme}://app:hunter2@${address}`, "--", "true"]);
    await rust.closed;
    assert.match(rust.output, /give the user with --user/);
    shown.push(rust.output);
  }
  assert.doesNotMatch(shown.join("\n"), /hunter2|2222222/);
});
