// The TypeScript API, on every back end.

import assert from "node:assert/strict";
import { createHash } from "node:crypto";
import { createRequire } from "node:module";
import { join } from "node:path";
import { after, before, describe, test } from "node:test";
import { promisify } from "node:util";
import { TransactWriteItemsCommand } from "@aws-sdk/client-dynamodb";
import { election, lock, memory, share } from "leasekit";
import { dynamodb } from "leasekit/dynamodb";
import { etcd } from "leasekit/etcd";
import { zookeeper } from "leasekit/zookeeper";
import { kclRows, startDynoxide } from "../../support/dynoxide.js";
import { command, root } from "../../support/paths.js";
import { freePort, run, start } from "../../support/processes.js";
import { startRelay } from "../../support/relay.js";
import { aborted, sleep, until } from "../../support/wait.js";
import { ours, peer } from "./support/contenders.js";
import { open } from "./support/open.js";
import { KINDS, startBackend } from "./support/servers.js";

const QUIET = { logger: { warn() {} } };
const PATIENT = { ...QUIET, requestTimeoutMs: 60_000 };

for (const kind of ["memory", ...KINDS]) {
  describe(kind, { concurrency: true }, () => {
    let server;
    let backend;
    const through = (port) => open(server.at(port).store, server.at(port).env.AWS_ENDPOINT_URL_DYNAMODB);
    before(async () => {
      server = kind === "memory" ? undefined : await startBackend(kind);
      backend = server ? await through() : memory();
    });
    after(() => server?.stop());

    test("no observer sees a leader without the services that it has from the start", async () => {
      const seen = [];
      const watching = new AbortController();
      const observing = (async () => {
        for await (const leader of election(backend, "/served", PATIENT).observe({ signal: watching.signal })) {
          if (leader) seen.push([leader.value, leader.services.get("api")]);
        }
      })();
      const lead = (value) =>
        election(backend, "/served", { ...PATIENT, value, services: { api: value } }).lead(() =>
          until(`${value} to be seen`, () => seen.some(([it]) => it === value)),
        );
      await Promise.all(["a", "b", "c"].map(lead));
      watching.abort();
      await observing;
      assert.deepEqual(
        seen.filter(([value, address]) => value !== address),
        [],
      );
    });

    test("a lock excludes, is not reentrant, and anyone may release it", async () => {
      const [mine, theirs] = [0, 1].map(() => lock(backend, "/a/b c/ü'\"", PATIENT));
      const first = await mine.acquire();
      assert.deepEqual([mine.name, mine.held, theirs.held, first.held], ["/a/b c/ü'\"", true, false, true]);
      for (const handle of [mine, theirs]) {
        assert.equal(await handle.tryAcquire(), undefined);
        await assert.rejects(handle.acquire({ timeoutMs: 50 }), { name: "WaitTimedOut", undecided: false });
        await assert.rejects(handle.acquire({ signal: AbortSignal.timeout(50) }), { name: "TimeoutError" });
      }
      const waiting = theirs.acquire();
      await mine.release();
      assert.deepEqual(
        [first.held, first.signal.reason.reason, (await first.ended).reason],
        [false, "released", "released"],
      );
      await assert.rejects(mine.release(), /does not hold/);
      const second = await waiting;
      assert.ok(second.token > first.token);
      await second[Symbol.asyncDispose]();
      assert.equal(await mine.run((turn) => turn.held), true);
      await assert.rejects(
        mine.run(() => assert.fail("mine")),
        /mine/,
      );
      assert.equal(mine.held, false);
    });

    test("callers on one handle go in order, and handles never overlap", async () => {
      const handles = [0, 1, 2].map(() => lock(backend, "/queue", PATIENT));
      const order = handles.map(() => []);
      let counter = 0;
      const increment = (call) =>
        handles[call % 3].run(async () => {
          const value = counter;
          await sleep(1);
          counter = value + 1;
          order[call % 3].push(call);
        });
      await Promise.all(Array.from({ length: 12 }, (_, call) => increment(call)));
      assert.deepEqual(
        [counter, order],
        [
          12,
          [
            [0, 3, 6, 9],
            [1, 4, 7, 10],
            [2, 5, 8, 11],
          ],
        ],
      );
    });

    test("a leader proclaims and registers, and observers follow", async () => {
      const [a, b, anyone] = ["a", "b", undefined].map((value) => election(backend, "/vote", { ...PATIENT, value }));
      const news = anyone.observe();
      const sees = async (isWanted) => {
        while (!isWanted((await news.next()).value));
      };
      assert.equal((await news.next()).value, undefined);
      const leadership = await a.campaign();
      leadership.onLost(() => assert.fail("a resignation is no loss"));
      const next = b.campaign();
      assert.deepEqual(await anyone.leader(), { value: "a", token: leadership.token, services: new Map() });
      await Promise.all([leadership.proclaim('"ä"\n'), leadership.register("__proto__", "10.0.0.7:80")]);
      await assert.rejects(leadership.proclaim("x".repeat(70_000)), { name: "PublishRefused" });
      await sees((leader) => leader?.value === '"ä"\n' && leader.services.size === 1);
      assert.deepEqual([await anyone.resolve("__proto__"), a.isLeader, b.isLeader], ["10.0.0.7:80", true, false]);

      await a.resign();
      await assert.rejects(leadership.register("late", "x"), { name: "LeaseLost" });
      await next;
      await sees((leader) => leader?.value === "b");
      assert.equal(await anyone.resolve("__proto__"), undefined);
      const refused = assert.rejects(a.campaign(), { name: "ElectionClosed" });
      await Promise.all([a.close(), refused]);
      await b.close();
      await sees((leader) => leader === undefined);
      await anyone.close();
      assert.equal((await news.next()).done, true);
    });

    test("nested names are apart", async () => {
      const [outer, inner] = ["/nest", "/nest/eu"].map((name) =>
        election(backend, name, { ...PATIENT, value: name, services: { api: name } }),
      );
      await inner.lead(async () => {
        assert.equal(await outer.leader(), undefined);
        await outer.lead(() => until("the outer leader", async () => (await outer.resolve("api")) === "/nest"));
      });
    });

    if (kind === "memory" || kind === "sqlite") return;

    test("a leader that is cut off is suspended, then lost, and campaigns again", async (t) => {
      const relay = await startRelay(server.port);
      t.after(relay.stop);
      const states = [];
      const options = { ...QUIET, leaseDurationMs: 3000, onConnection: (state) => states.push(state) };
      const candidate = election(await through(relay.port), "/cut", options);
      const terms = [];
      await candidate.lead(async (leadership) => {
        if (terms.push(leadership) > 1) return;
        const calls = [];
        leadership.onLost(() => calls.push("replaced"));
        leadership.onLost((lost) => calls.push(lost.reason));
        relay.cut();
        assert.equal((await aborted(leadership.signal)).name, "Suspended");
        const wasLeader = candidate.isLeader;
        await leadership.ended;
        leadership.onLost(() => calls.push("at once"));
        terms[0] = {
          token: leadership.token,
          wasLeader,
          calls,
          states: states.slice(-2),
          release: await leadership.resign().catch((error) => error.name),
        };
        relay.mend();
      });
      const { token, ...first } = terms[0];
      assert.deepEqual(first, {
        wasLeader: false,
        calls: ["expired", "at once"],
        states: ["suspended", "lost"],
        release: "LeaseLost",
      });
      assert.ok(terms[1].token > token);
    });

    if (kind === "dynamodb") return;

    test("nothing keeps the process alive after the last turn", async () => {
      const program = `
        import { lock } from "leasekit";
        import { open } from "./support/open.js";
        await lock(await open(process.argv[1]), "/exit", { requestTimeoutMs: 60_000 }).run(() => {});
        await new Promise((resolve) => setTimeout(resolve, 10));
        await new Promise(setImmediate);
        console.error(process.getActiveResourcesInfo().filter((kind) => /TCP|Timeout/.test(kind)));`;
      const args = ["--input-type=module", "--eval", program, server.at().store];
      assert.equal(await run(process.execPath, args, { cwd: join(root, "tests/system/locks") }), "[]\n");
    });

    test("the peer waits behind a leader that changes its value, and we see the peer lead", async (t) => {
      const candidate = election(backend, "/mixed", { ...PATIENT, value: "ours" });
      const other = peer("elect", server, "/mixed");
      t.after(other.stop);
      const leadership = await candidate.campaign();
      if (kind === "zk") assert.deepEqual(await other.ask("leader"), ["ours"]);
      let hasWon = false;
      const won = other.acquire().then(() => (hasWon = true));
      await sleep(1000);
      await leadership.proclaim("changed");
      await leadership.register("api", "here");
      assert.equal(hasWon, false);
      await leadership.resign();
      await won;
      assert.deepEqual(await candidate.leader(), { value: "peer", token: await other.token(), services: new Map() });
    });

    if (kind === "etcd") {
      test("the key guards a write until an operator deletes it", async () => {
        const turn = await lock(backend, "guarded", PATIENT).acquire();
        const { kvs } = JSON.parse(await server.ctl("get", turn.key, "--write-out", "json"));
        assert.equal(BigInt(kvs[0].create_revision), turn.token);
        await server.ctl("del", turn.key);
        assert.equal((await turn.ended).reason, "deleted");
        await assert.rejects(turn.release(), { name: "LeaseLost", reason: "deleted" });
      });
    } else {
      test("a password opens a protected chroot, past a server that is down", async (t) => {
        const driver = createRequire(join(root, "js/package.json"))("node-zookeeper-client");
        const admin = driver.createClient(server.address);
        admin.connect();
        t.after(() => admin.close());
        const digest = createHash("sha1").update("app:secret").digest("base64");
        const owner = new driver.ACL(driver.Permission.ALL, new driver.Id("digest", `app:${digest}`));
        await promisify(admin.create).call(admin, "/private", [owner]);
        const servers = `127.0.0.1:${await freePort()},${server.address}/private`;
        await assert.rejects(lock(zookeeper(servers), "a", PATIENT).acquire(), { kind: "denied" });
        const turn = await lock(zookeeper({ servers, user: "app", password: "secret" }), "a", PATIENT).acquire();
        const args = ["lock", "a", "--store", `zk://${servers}`, "--user", "app", "--wait", "0", "--", "true"];
        const attempt = async () => (await start(command, args, { env: { LEASEKIT_PASSWORD: "secret" } }).closed).code;
        assert.equal(await attempt(), 75);
        await turn.release();
        assert.equal(await attempt(), 0);
      });

      test("a turn goes on through a broken connection, and comes back from a suspension with a new signal", async (t) => {
        const relay = await startRelay(server.port);
        t.after(relay.stop);
        const states = [];
        const options = {
          ...PATIENT,
          leaseDurationMs: 30_000,
          onConnection: (state) => states.push([state, turn.held]),
        };
        const turn = await lock(await through(relay.port), "/blip", options).acquire();
        const { signal } = turn;
        relay.mend();
        await sleep(2000);
        assert.deepEqual([states, turn.held], [[], true]);
        relay.cut();
        await until("the suspension", () => states.length === 1);
        relay.mend();
        await until("the reconnection", () => states.length === 2);
        assert.deepEqual(states, [
          ["suspended", false],
          ["reconnected", true],
        ]);
        assert.deepEqual([signal.aborted, turn.signal.aborted], [true, false]);
        await turn.release();
      });
    }
  });
}

test("DynamoDB: the condition passes only during the turn, and a lease table is refused", async (t) => {
  const dynamo = await startDynoxide();
  t.after(dynamo.stop);
  const client = dynamo.client();
  const turn = await lock(dynamodb({ client, table: "locks" }), "report", PATIENT).acquire();
  const transact = () =>
    client.send(new TransactWriteItemsCommand({ TransactItems: [{ ConditionCheck: turn.conditionCheck("locks") }] }));
  await transact();
  await turn.release();
  const rust = ours("rust", "lock", { store: "dynamodb://locks", env: dynamo.env }, "report", 60_000);
  t.after(rust.stop);
  await rust.acquire();
  await assert.rejects(transact(), { name: "TransactionCanceledException" });
  assert.deepEqual(
    [await rust.ask("transact"), await rust.release(), await rust.ask("transact")],
    [["true"], true, ["false"]],
  );

  const table = await dynamo.loadTable(kclRows("compat-steady.leases.json"));
  const rows = await dynamo.items(table);
  await assert.rejects(
    lock(dynamodb({ client, table }), "report", PATIENT).acquire(),
    /holds leases of shards.*name another table/,
  );
  assert.deepEqual(await dynamo.items(table), rows);
});

test("a worker that shares the rows of a store passes a lock's row by", async () => {
  const store = memory();
  await lock(store, "a").run(() => {});
  await share(store, { keys: ["a"] }, (lease) => lease.finish());
  const events = [];
  await share(store, { signal: AbortSignal.timeout(300), onEvent: (event) => events.push(event) }, () => {});
  assert.deepEqual(events, []);
});

test("bad input names its cause", async () => {
  const nowhere = `127.0.0.1:${await freePort()}`;
  assert.throws(() => lock({}, "a"), /the store is an object/);
  assert.throws(() => lock(memory(), ""), /the name has 0 bytes/);
  assert.throws(() => lock(memory(), "a", { value: "x" }), /"value" is not known/);
  assert.throws(() => election(memory(), "a", { renewIntervalMs: 9000 }), /the renew interval is 9000 ms/);
  assert.throws(() => lock(etcd(nowhere), "a"), /is no etcd endpoint/);
  assert.throws(() => etcd({ endpoints: `https://${nowhere}`, ca: "ca.pem" }), /ca is not PEM/);
  assert.throws(() => zookeeper("127.0.0.1:99999"), /write HOST:PORT/);
  assert.throws(() => lock(zookeeper(nowhere), "/a/"), /is no ZooKeeper path/);
  await assert.rejects(lock(memory(), "a").acquire({ timeoutMs: -1 }), /timeoutMs is -1/);
  for (const backend of [etcd(`http://${nowhere}`), zookeeper(nowhere)]) {
    const brief = { ...QUIET, leaseDurationMs: 300 };
    await assert.rejects(lock(backend, "a", brief).acquire(), { name: "StoreError", message: new RegExp(nowhere) });
    await assert.rejects(election(backend, "a").leader(), { name: "StoreError" });
  }
});
