import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { readdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { after, before, describe, test } from "node:test";
import { kclRows, startDynoxide } from "../../support/dynoxide.js";
import { command, root, scratch } from "../../support/paths.js";
import { start } from "../../support/processes.js";
import { dynamoError, startProxy } from "../../support/proxy.js";
import { until } from "../../support/wait.js";
import { Fleet } from "../../support/workers.js";

const fixtures = join(root, "tests/fixtures/kcl-rows");
const shard = (number) => `shardId-${String(number).padStart(12, "0")}`;
const row = (key, more) => ({
  leaseKey: { S: key },
  leaseCounter: { N: "1" },
  ownerSwitchesSinceCheckpoint: { N: "0" },
  checkpoint: { S: "TRIM_HORIZON" },
  ...more,
});

describe("the operator's commands", { concurrency: 3 }, () => {
  let dynamo;
  before(async () => {
    dynamo = await startDynoxide();
  });
  after(() => dynamo.stop());

  /** Runs the command, checks its exit status, and returns its output. */
  async function leasekit(expected, args, { cwd = scratch(), env } = {}) {
    const child = spawn(command, args, { cwd, env: { ...dynamo.env, ...env } });
    const exit = new Promise((resolve) => child.on("close", resolve));
    const [out, err, code] = await Promise.all([text(child.stdout), text(child.stderr), exit]);
    assert.ok([expected].flat().includes(code), `${args.join(" ")} ended with ${code}:\n${out}${err}`);
    return { out, err, json: args.includes("--json") && JSON.parse(out) };
  }

  function scanFile(Items) {
    const path = join(scratch(), "scan.json");
    writeFileSync(path, JSON.stringify({ Items }));
    return path;
  }

  for (const file of readdirSync(fixtures).filter((name) => name.endsWith(".leases.json"))) {
    test(`${file} has nothing expired as a file, and every holder expired as a table, which is only scanned`, async (t) => {
      const items = kclRows(file);
      const { json } = await leasekit(0, ["status", "--file", join(fixtures, file), "--json"]);
      assert.deepEqual(
        json.leases.map(({ key, holder, counter }) => [key, holder, counter]),
        items.map((it) => [it.leaseKey.S, (it.checkpointOwner ?? it.leaseOwner)?.S ?? null, it.leaseCounter.N]),
      );
      assert.deepEqual([json.problems, json.leases.filter(({ state }) => state === "expired")], [[], []]);
      const fromFile = await leasekit([0, 3], ["doctor", "--file", join(fixtures, file), "--json"]);
      assert.ok(fromFile.json.findings.every(({ kind }) => kind === "unowned" || kind === "imbalance"));

      const proxy = await startProxy(t, dynamo.endpoint);
      proxy.intercept = ({ operation, forward }) =>
        operation === "Scan" ? forward() : dynamoError("AccessDeniedException", "not authorized");
      const store = ["--store", `dynamodb://${await dynamo.loadTable(items)}`, "--lease-duration", "300ms", "--json"];
      const env = { AWS_ENDPOINT_URL_DYNAMODB: proxy.endpoint };
      const later = { held: "expired", handoff: "expired" };
      assert.deepEqual(
        (await leasekit(0, ["status", ...store], { env })).json.leases.map(({ state }) => state),
        json.leases.map(({ state }) => later[state] ?? state),
      );
      await leasekit(4, ["doctor", ...store], { env });
      await leasekit(0, ["rewind", "--all", "--to", "oldest", ...store], { env });
      // The doctor looks for schedulers, and does without.
      assert.deepEqual([...new Set(proxy.operations)], ["DescribeTable", "Scan", "ListTables"]);
    });
  }

  test("a rewind of KCL's finished parent resets its children, and the undo restores every checkpoint", async () => {
    const [table, cwd] = [await dynamo.loadTable(kclRows("3x-split-pending.leases.json")), scratch()];
    const store = ["--store", `dynamodb://${table}`, "--lease-duration", "300ms", "--execute"];
    const rows = async () =>
      (await dynamo.items(table)).map(({ leaseOwner, leaseCounter, leasekitCounter, ...rest }) => rest);
    const original = await rows();
    assert.match((await leasekit(3, ["rewind", "--all", "--to", "1h", ...store], { cwd })).err, /Java KCL/);
    assert.deepEqual(readdirSync(cwd), []);

    const { json } = await leasekit(0, ["rewind", shard(0), "--to", "12:3", "--json", ...store], { cwd });
    const moves = json.changes.map(({ key, to }) => [key, to]);
    assert.deepEqual(moves, [[shard(0), "12:3"], ...[4, 5].map((child) => [shard(child), "TRIM_HORIZON"])]);
    await leasekit(0, ["rewind", shard(3), "--to", "latest", "--save", "second", ...store], { cwd });
    await leasekit(2, ["rewind", shard(3), "--to", "oldest", "--save", "second", ...store], { cwd });
    for (const file of readdirSync(cwd)) await leasekit(0, ["rewind", "--undo", file, ...store], { cwd });
    assert.deepEqual(await rows(), original);
  });

  test("a live fleet is seen, evicted, rewound and found dead", async (t) => {
    const address = `dynamodb://${await dynamo.loadTable()}`;
    const defaults = { store: address, endpoint: dynamo.endpoint, keys: [..."abcd"], leaseDurationMs: 4000 };
    const [fleet, store] = [new Fleet(t, defaults), ["--store", address, "--json"]];
    const workers = [await fleet.start("native", { name: "one" }), await fleet.start("native", { name: "two" })];
    await fleet.spreadBecomes({ one: 2, two: 2 });
    const seen = await leasekit(0, ["status", ...store]);
    assert.ok(seen.json.leases.every(({ live }) => live));
    assert.match(seen.err, /watching 4 leases/);

    const starts = fleet.journal.holds().length;
    await leasekit(0, ["evict", "--worker", "one", "--execute", ...store]);
    await until("new holds", () => fleet.journal.holds().length >= starts + 2);
    await fleet.spreadBecomes({ one: 2, two: 2 });
    assert.deepEqual(fleet.journal.violations(), []);

    await leasekit(0, ["rewind", "--all", "--to", "9:0", "--execute", ...store]);
    await until(
      "a replay of every key",
      () => fleet.journal.holds().filter(({ cursor }) => cursor === "9:0").length >= 4,
    );
    await fleet.spreadBecomes({ one: 2, two: 2 });
    await Promise.all(workers.map((worker) => worker.kill()));
    const { findings } = (await leasekit(4, ["doctor", ...store])).json;
    assert.deepEqual(
      findings.map(({ kind }) => kind),
      ["expired", "expired"],
    );
  });

  test("a fleet with heartbeats is seen, evicted, killed and rescued", async (t) => {
    const store = ["--store", `sqlite:${join(scratch(), "leases.db")}`];
    const fleet = new Fleet(t, { store: store[1], keys: [..."abcdefgh"], leaseDurationMs: 4000, heartbeats: true });
    const workers = [await fleet.start("native"), await fleet.start("node")];
    await fleet.spreadBecomes({ native: 4, node: 4 });
    assert.match((await leasekit(0, ["status", ...store])).out, /^native#\S+ .* heartbeats$/m);
    const starts = fleet.journal.holds().length;
    await leasekit(0, ["evict", "a", "--execute", ...store]);
    await until("a new hold", () => fleet.journal.holds().length > starts);
    await fleet.spreadBecomes({ native: 4, node: 4 });
    assert.deepEqual((await leasekit(0, ["rescue", "--execute", "--json", ...store])).json.changes, []);

    await Promise.all(workers.map((worker) => worker.kill()));
    await fleet.start("native", { name: "heir", heartbeats: false });
    assert.match((await leasekit(4, ["doctor", ...store])).out, /leasekit rescue/);
    assert.match((await leasekit(0, ["rescue", ...store])).out, /--execute/);
    assert.equal(fleet.journal.spread().heir, undefined);
    assert.equal((await leasekit(0, ["rescue", "--execute", "--json", ...store])).json.changes.length, 8);
    await fleet.spreadBecomes({ heir: 8 });
    assert.deepEqual(fleet.journal.violations({ interrupted: ["native", "node"] }), []);
  });

  test("an interrupted eviction takes its request back", async () => {
    const table = await dynamo.loadTable([row("a", { leaseOwner: { S: "java" } })]);
    const args = ["evict", "a", "--execute", "--store", `dynamodb://${table}`, "--lease-duration", "1h"];
    const [before, child] = [await dynamo.items(table), start(command, args, { env: dynamo.env })];
    await until("the request", async () => (await dynamo.items(table))[0].checkpointOwner);
    assert.deepEqual(await child.stop(), { code: 4, signal: null });
    assert.deepEqual(await dynamo.items(table), before);
  });

  test("no control character reaches the output, and a missing store is not created", async () => {
    const wild = "\u001b[2J\u009b\u202e\r";
    const items = [row(wild, { leaseOwner: { S: wild } }), row(`${wild}2`, { leaseCounter: { S: wild } })];
    const store = ["--store", `dynamodb://${await dynamo.loadTable(items)}`, "--lease-duration", "100ms"];
    const lines = [["status"], ["doctor"], ["rewind", wild, "--cursor", wild], ["evict", "--worker", wild]];
    for (const args of lines.flatMap((line) => [line, [...line, "--json"]])) {
      const { out, err } = await leasekit([0, 4], [...args, ...store]);
      assert.match(out, /\\u\{?(00)?1b/);
      assert.doesNotMatch((out + err).replaceAll("\n", ""), /[\p{Cc}\u202e]/u);
    }
    const cwd = scratch();
    assert.match((await leasekit(1, ["status"], { cwd })).err, /missing/);
    await leasekit(1, ["doctor", "--store", "dynamodb://absent"]);
    assert.deepEqual(
      [readdirSync(cwd), (await dynamo.call("ListTables", {})).TableNames.includes("absent")],
      [[], false],
    );
  });

  test("a closed pipe ends every command quietly, and a watch keeps its frames short", async () => {
    const items = Array.from({ length: 10_000 }, (_, at) => row(`k${at}`, { leaseOwner: { S: `w${at % 200}` } }));
    const watch = [
      "status",
      "--watch",
      "--interval",
      "10ms",
      "--store",
      `dynamodb://${await dynamo.loadTable(items.slice(0, 100))}`,
    ];
    for (const args of [["status", "--file", scanFile(items)], watch, ["completions", "zsh"]]) {
      const child = spawn(command, args, { env: dynamo.env });
      const exit = new Promise((resolve) => child.on("close", resolve));
      if (args === watch) {
        const frame = String(await new Promise((resolve) => child.stdout.once("data", resolve)));
        assert.match(frame, /^100 leases on 100 workers: 100 held\n(.*\n){30,38}… and \d+ more: \d+ held\n/);
      }
      child.stdout.destroy();
      assert.deepEqual([await text(child.stderr), await exit], ["", 0]);
    }
    assert.match((await leasekit(0, ["completions", "bash"])).out, /--without-parents/);
  });
});
