// Real Rust and Node workers behind a faulty network, frozen and killed, judged by what their handlers recorded.
import assert from "node:assert/strict";
import { createHash, randomInt } from "node:crypto";
import { test } from "node:test";
import { startDynoxide, tableName } from "../../support/dynoxide.js";
import { run } from "../../support/processes.js";
import { dynamoError, startProxy } from "../../support/proxy.js";
import { sleep, until } from "../../support/wait.js";
import { Fleet } from "../../support/workers.js";

const LEASE_MS = 3000;
const keys = Array.from({ length: 12 }, (_, n) => `key-${n}`);

process.env.FREEZE_MS = String(2 * LEASE_MS);
process.env.NODE_OPTIONS = `--import=${new URL("freeze.js", import.meta.url)}`;

const seed = process.env.LEASEKIT_SEED ?? String(randomInt(2 ** 32));
let draws = 0;
const random = () => createHash("sha256").update(`${seed} ${draws++}`).digest().readUInt32BE() / 2 ** 32;

const faults = {
  throttled: () => dynamoError("ProvisionedThroughputExceededException", "slow down"),
  requestLate: (forward) => sleep(random() * LEASE_MS).then(forward),
  replyLate: (forward) => forward().then((reply) => sleep(random() * LEASE_MS, reply)),
  // The write is applied, and the SDK then sends it again by itself.
  replyDropped: (forward) => forward().then(() => "drop"),
  replyLost: (forward) => forward().then(() => "hang"),
};

test("the promises hold for real processes under every fault at once", async (t) => {
  t.diagnostic(`LEASEKIT_SEED=${seed} draws the same faults again`);
  const dynamo = await startDynoxide();
  t.after(dynamo.stop);
  const proxy = await startProxy(t, dynamo.endpoint);
  const store = `dynamodb://${tableName()}`;
  const fleet = new Fleet(t, { store, endpoint: proxy.endpoint, keys, leaseDurationMs: LEASE_MS });
  const { journal } = fleet;
  const [component, native, node, spare] = [
    await fleet.start("component"),
    await fleet.start("native"),
    await fleet.start("node"),
    await fleet.start("node", { name: "spare" }),
  ];
  await fleet.spreadBecomes({ native: 3, component: 3, node: 3, spare: 3 });

  const struck = Object.fromEntries(Object.keys(faults).map((name) => [name, 0]));
  const names = Object.keys(faults);
  const storm = ({ forward }) => {
    const name = names[Math.floor(random() * names.length * 6)];
    if (!name) return forward();
    struck[name]++;
    return faults[name](forward);
  };
  proxy.intercept = storm;

  const replaced = (name) => until(`the keys of ${name} to move\n`, () => !journal.spread()[name]);
  const working = (name) => until(`${name} to work again`, () => journal.spread()[name]);
  for (const [name, worker, freeze] of [
    ["native", native, "SIGSTOP"],
    ["node", node, "SIGHUP"],
  ]) {
    await working(name);
    worker.signal(freeze);
    // A starved worker can lose its keys before it stops itself, and would then miss the SIGCONT.
    await until(`${name} to stop`, async () => /^\s*T/.test(await run("ps", ["-o", "stat=", "-p", `${worker.pid}`])));
    await replaced(name);
    worker.signal("SIGCONT");
  }

  await working("spare");
  spare.signal("SIGUSR2");
  await sleep(2 * LEASE_MS);

  proxy.intercept = () => "hang";
  await sleep(1.5 * LEASE_MS);
  proxy.intercept = storm;

  await Promise.all([working("component"), working("spare")]);
  await Promise.all([component.kill(), spare.kill()]);
  await Promise.all([replaced("component"), replaced("spare")]);
  await fleet.start("component", { name: "late", endpoint: dynamo.endpoint });
  await working("late");

  proxy.intercept = ({ forward }) => forward();
  await until(
    () => `the fleet to come to rest, but it is ${JSON.stringify(journal.spread())}`,
    async () => {
      await fleet.spreadBecomes({ native: 4, node: 4, late: 4 });
      const starts = journal.holds().length;
      await sleep(2 * LEASE_MS);
      return journal.holds().length === starts;
    },
  );

  assert.deepEqual(journal.violations({ interrupted: ["native", "component", "node", "spare", "late"] }), []);
  assert.ok(Math.min(...Object.values(struck)) > 0, `every fault struck: ${JSON.stringify(struck)}`);
  t.diagnostic(`${journal.holds().length} holds; faults: ${JSON.stringify(struck)}`);
});
