// Worker processes on a stream and a table of their own, and what their handlers have printed.

import { createKclTables } from "../../release/kcl/tables.js";
import { tableName } from "../../support/dynoxide.js";
import { start } from "../../support/processes.js";
import { startProxy } from "../../support/proxy.js";
import { sleep, until } from "../../support/wait.js";
import { environment } from "../../system/streams/fleet.js";
import { sum } from "../report.js";
import { meter } from "./bill.js";

export const SHARDS = 24;
/** A shard of weight 1 gets one record of this size in each round. */
const [RECORD_BYTES, ROUND_MS] = [500, 500];
export const PATIENCE_S = 420;

export class Fleet {
  workers = [];
  /** Each is `{ worker, shard, from, to }`, from a handler's start to its end, on the wall clock. */
  holds = [];
  repeats = 0;
  isProducing = true;
  #seen = new Set();

  /** `line` makes a worker's program and arguments of the stream, the table and its name. */
  static async create(dynamo, kinesis, line) {
    const [stream, table] = [await kinesis.createStream(SHARDS), tableName()];
    await createKclTables(dynamo, table, false);
    const proxy = await startProxy({ after() {} }, dynamo.endpoint);
    const shards = await stream.open();
    const weights = new Map(shards.map(({ ShardId }) => [ShardId, 1]));
    const fleet = Object.assign(new Fleet(), { dynamo, stream, table, proxy, line, weights, units: meter(proxy) });
    void fleet.#produce(shards);
    return fleet;
  }

  async #produce(shards) {
    for (let number = 0, at = Date.now(); !this.isStopped; at += ROUND_MS) {
      const Records = shards.flatMap(({ ShardId, HashKeyRange }) =>
        Array.from({ length: this.weights.get(ShardId) }, () => ({
          PartitionKey: "key",
          ExplicitHashKey: HashKeyRange.StartingHashKey,
          Data: btoa(`${number++} ${this.weights.get(ShardId)} `.padEnd(RECORD_BYTES, "x")),
        })),
      );
      if (this.isProducing) await this.stream.call("PutRecords", { StreamName: this.stream.name, Records });
      await sleep(at + ROUND_MS - Date.now());
    }
  }

  start() {
    const name = `worker-${this.workers.length}`;
    const env = environment(this.proxy, this.stream);
    const worker = Object.assign(start(...this.line(this.stream.name, this.table, name), { env }), { name });
    void worker.closed.then(() => {
      this.#read();
      for (const hold of this.running()) if (hold.worker === name) hold.to = Date.now();
    });
    this.workers.push(worker);
  }

  stop() {
    this.isStopped = true;
    return Promise.all(this.workers.map((worker) => worker.kill()));
  }

  #read() {
    for (const worker of this.workers) {
      const lines = worker.output.split("\n");
      worker.output = lines.pop();
      for (const line of lines) {
        const [mark, time, shard, event, ...numbers] = line.split(" ");
        if (mark !== "@") {
          console.error(`${this.table} ${worker.name}: ${line}`);
          continue;
        }
        const hold = this.holds.findLast((it) => it.worker === worker.name && it.shard === shard);
        if (event === "start") this.holds.push({ worker: worker.name, shard, from: Number(time) });
        if (event === "end") hold.to ??= Number(time);
        if (hold?.to && numbers.length > 0) hold.to = Number(time);
        this.repeats += numbers.filter((number) => this.#seen.size === this.#seen.add(number).size).length;
      }
    }
  }

  live = () => this.workers.filter((worker) => worker.running);
  running = () => this.holds.filter((hold) => !hold.to);
  shardsOf = ({ name }) => this.running().flatMap((hold) => (hold.worker === name ? hold.shard : []));
  allRun = () => new Set(this.running().map((hold) => hold.shard)).size === SHARDS;

  /** Whether every shard runs once, and every worker's load is within a fifth of the mean. */
  isBalanced = () => {
    const mean = sum([...this.weights.values()]) / this.live().length;
    const isNear = (worker) =>
      Math.abs(sum(this.shardsOf(worker).map((it) => this.weights.get(it))) - mean) <= mean / 5;
    return this.allRun() && this.running().length === SHARDS && this.live().every(isNear);
  };

  /** The seconds from `since` until `holds`, or infinity if that takes longer than our patience. */
  async secondsUntil(holds, since = Date.now()) {
    const probe = () => {
      this.#read();
      return holds() ? (Date.now() - since) / 1000 : Date.now() > since + PATIENCE_S * 1000 && Infinity;
    };
    return until("the fleet", probe, { timeoutMs: Infinity, everyMs: 100 });
  }

  /** The name of KCL's leader, if there is one. */
  async leader() {
    const { Item } = await this.dynamo.call("GetItem", { TableName: this.table, Key: { leaseKey: { S: "Leader" } } });
    return Item?.ownerName.S;
  }

  /** For each hold that began at `since` or later, the seconds from the end of the one before. An overlap is negative. */
  gaps(since) {
    this.#read();
    const holds = this.holds.toSorted((a, b) => a.from - b.from);
    return holds.flatMap(({ shard, from }, at) => {
      const before = holds.slice(0, at).findLast((it) => it.shard === shard);
      return before && from >= since ? (from - (before.to ?? Date.now())) / 1000 : [];
    });
  }
}
