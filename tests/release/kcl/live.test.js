import assert from "node:assert/strict";
import { describe, test } from "node:test";
import { until } from "../../support/wait.js";
import { SHARDS, startFleet } from "./fleet.js";

const FOLLOWS = /a KCL 3 leader assigns the leases/;
const PLANS = /no KCL 3 leader is left/;

describe("a live fleet", { concurrency: true }, () => {
  for (const [release, host] of [
    ["2.7.2", "rust"],
    ["3.5.1", "node"],
  ]) {
    test(`of KCL ${release} takers settles with a ${host} worker, and each takes over from the other`, async (t) => {
      const fleet = await startFleet(t, { release, mode: "takers" });
      const kcl = fleet.java("kcl");
      await fleet.reach("KCL runs every shard", (loads) => loads.kcl === SHARDS);
      const first = fleet[host]("first");
      await fleet.settle("each runs half, and nothing moves", (loads) => loads.kcl === 6 && loads.first === 6);
      // Without a liveness row from every owner, a compatible fleet would never finish its upgrade.
      assert.equal((await fleet.reporters()).includes("first"), release === "3.5.1");

      await first.kill();
      await fleet.reach("KCL takes over", (loads) => loads.kcl === SHARDS);
      const second = fleet[host]("second");
      await fleet.reach("a new worker gets a shard", (loads) => loads.second > 0);
      await kcl.kill();
      await fleet.reach("leasekit takes over", (loads) => loads.second === SHARDS);
      await fleet.checkCheckpoints();
      assert.doesNotMatch(first.output + second.output, FOLLOWS);
    });
  }

  // Before 3.2 a dead leader's lock always lasts two minutes, so that fleet stops cleanly.
  for (const { host, end, ...setup } of [
    { release: "3.1.3", mode: "throughput", sideTables: true, host: "rust", end: "stop" },
    { release: "3.5.1", mode: "cpu", sideTables: false, host: "node", end: "kill" },
  ]) {
    const layout = setup.sideTables ? "side tables" : "a single table";
    test(`under a KCL ${setup.release} leader with ${layout} has a ${host} member, which outlives it`, async (t) => {
      const fleet = await startFleet(t, setup);
      const leader = fleet.java("leader");
      await fleet.reach("KCL runs every shard", (loads) => loads.leader === SHARDS);
      const first = fleet[host]("first");
      await fleet.reach("the leader hands shards to leasekit", (loads) => loads.first >= 5);
      assert.match(first.output, FOLLOWS);
      assert.match(leader.output, /^@ end \S+ asked$/m);

      const peer = fleet.java("peer");
      const isShared = (counts) => Math.min(...counts) >= 3 && counts.reduce((sum, count) => sum + count) === SHARDS;
      await fleet.settle("all three share, and nothing moves", (loads) => isShared(Object.values(loads)));
      assert.match(first.output, /winding up .*: another worker asked for the lease/);

      await first[end]();
      assert.equal((await fleet.reporters()).includes("first"), end === "kill");
      await fleet.reach("KCL takes over", (loads) => loads.leader + loads.peer === SHARDS);
      const second = fleet[host]("second");
      await fleet.reach("a new member gets a shard", (loads) => loads.second > 0);
      if (host === "node") {
        const writes = (first.output + second.output).match(/^@ write .*/gm);
        const uninvited = writes.filter((line) => !/(first|second)#/.test(line));
        assert.deepEqual(uninvited, [], "a member writes only rows that name it");
      }

      await peer[end]();
      await leader[end]();
      await fleet.reach("leasekit plans by itself", (loads) => loads.second === SHARDS);
      assert.match(second.output, PLANS);
      await until("its liveness row to go", async () => !(await fleet.reporters()).includes("second"));
      await fleet.checkCheckpoints();
    });
  }
});
