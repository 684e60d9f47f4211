// One measurement of leasekit's scheduler or of a peer, in a process of its own: SIDE MEASURE URL SCHEMA NUMBER.
import { createRequire } from "node:module";
import { setTimeout as sleep } from "node:timers/promises";
import { postgres } from "leasekit/postgres";
import { scheduler } from "leasekit/scheduler";
import pg from "pg";
import { median } from "../report.js";

const [side, measure, connectionString, schema, number] = process.argv.slice(2);
const peers = createRequire(new URL("../peers/", import.meta.url));
/** Its own, since an earlier process may have left keys running in the same schema. */
const keys = Array.from({ length: 20_000 }, (_, index) => `key-${process.pid}-${index}`);
const CALLERS = 16;

/** Each has `wake(key)`, `wakeAll(keys)`, and `work(inFlight, handler)`, which starts a worker. */
const sides = {
  async leasekit() {
    const store = async () => {
      if (connectionString !== "dynamodb") return postgres({ pool: new pg.Pool({ connectionString }), schema });
      const [{ dynamodb }, { clientFor }] = [
        await import("leasekit/dynamodb"),
        await import("../../support/dynoxide.js"),
      ];
      return dynamodb({ client: clientFor(process.env.AWS_ENDPOINT_URL), table: schema });
    };
    const open = async () => scheduler(await store(), "bench");
    // With a pool each, the worker hears of a wake only through the server.
    const [caller, worker] = [await open(), await open()];
    await caller.get("a");
    const work = (concurrency, handler) => void worker.run({ concurrency }, handler);
    return { wake: caller.wake, wakeAll: caller.wake, work };
  },
  /** The limit that the server sets: a queue of keys with no leases, tokens or retries. */
  async "bare SQL"() {
    const [pool, client] = [new pg.Pool({ connectionString, max: CALLERS }), new pg.Client(connectionString)];
    await client.connect();
    await client.query(`CREATE SCHEMA ${schema}; CREATE TABLE ${schema}.keys (key text PRIMARY KEY, due timestamptz);
      CREATE INDEX ON ${schema}.keys (due) WHERE due IS NOT NULL; LISTEN ${schema}`);
    const post = `WITH posted AS (INSERT INTO ${schema}.keys SELECT unnest($1::text[]), now()) SELECT pg_notify('${schema}', '')`;
    const trade = `WITH done AS (UPDATE ${schema}.keys SET due = NULL WHERE key = ANY ($1))
      UPDATE ${schema}.keys SET due = 'infinity' WHERE key = ANY (ARRAY(
        SELECT key FROM ${schema}.keys WHERE due <= now() ORDER BY due LIMIT $2 FOR UPDATE SKIP LOCKED
      )) RETURNING key`;
    const loop = async (limit, handler) => {
      for (let taken = []; ; taken.forEach(handler)) {
        const heard = new Promise((resolve) => client.removeAllListeners("notification").once("notification", resolve));
        taken = (await client.query(trade, [taken, limit])).rows.map(({ key }) => key);
        if (taken.length === 0) await heard;
      }
    };
    const wakeAll = (all) => pool.query(post, [all]);
    return { wake: (key) => wakeAll([key]), wakeAll, work: (limit, handler) => void loop(limit, handler) };
  },
  async "pg-boss"() {
    const boss = new (peers("pg-boss").PgBoss)({
      connectionString,
      schema,
      max: CALLERS + 4,
      useListenNotify: measure === "latency",
    });
    await boss.start();
    await boss.createQueue("bench", { policy: "stately", notify: measure === "latency" });
    return {
      wake: (singletonKey) => boss.send("bench", null, { singletonKey }),
      wakeAll: (all) =>
        boss.insert(
          "bench",
          all.map((singletonKey) => ({ singletonKey })),
        ),
      work: (batchSize, handler) =>
        boss.work("bench", { batchSize, burstWhenBatchFull: true }, async (jobs) => {
          for (const _ of jobs) handler();
        }),
    };
  },
  async "graphile-worker"() {
    const { Logger, makeWorkerUtils, run } = peers("graphile-worker");
    const common = { connectionString, schema, logger: new Logger(() => () => {}) };
    const utils = await makeWorkerUtils({ ...common, maxPoolSize: CALLERS });
    await utils.migrate();
    const spec = (key) => ({ queueName: key, jobKey: key });
    const batched = (size) => ({ localQueue: { size }, completeJobBatchDelay: 0, failJobBatchDelay: 0 });
    return {
      wake: (key) => utils.addJob("bench", {}, spec(key)),
      wakeAll: (all) => utils.addJobs(all.map((key) => ({ identifier: "bench", payload: {}, ...spec(key) }))),
      work: (concurrency, handler) =>
        run({
          ...common,
          concurrency,
          taskList: { bench: () => handler() },
          preset: { worker: batched(concurrency + 1) },
        }),
    };
  },
};

const measures = {
  /** Runs a second, from the first handler to the last, or for ten seconds. */
  async runs({ wakeAll, work }) {
    for (let at = 0; at < keys.length; at += 1000) await wakeAll(keys.slice(at, at + 1000));
    const admin = new pg.Client(connectionString);
    await admin.connect();
    const tables = "SELECT format('ANALYZE %I.%I', schemaname, tablename) AS sql FROM pg_tables WHERE schemaname = $1";
    for (const { sql } of (await admin.query(tables, [schema])).rows) await admin.query(sql);
    let [count, began] = [0, 0];
    await new Promise((resolve) => {
      setTimeout(resolve, 10_000);
      work(Number(number), () => {
        if (++count === 1) began = performance.now();
        if (count === keys.length) resolve();
      });
    });
    return (1000 * count) / (performance.now() - began);
  },
  /** A worker whose runs never end, until it is killed. */
  idle({ work }) {
    work(20, () => new Promise(() => console.log("started")));
    return new Promise(() => {});
  },
  async wakes({ wake }) {
    const [left, began] = [[...keys], performance.now()];
    const call = async () => {
      while (left.length > 0) await wake(left.pop());
    };
    await Promise.all(Array.from({ length: CALLERS }, call));
    return (1000 * keys.length) / (performance.now() - began);
  },
  /** The median milliseconds from calling `wake` to the handler, at an idle worker. */
  async latency({ wake, work }) {
    let started;
    await work(20, () => void started());
    await sleep(1500);
    const times = [];
    for (const key of keys.slice(0, Number(number))) {
      const began = performance.now();
      await Promise.all([new Promise((resolve) => (started = resolve)), wake(key)]);
      times.push(performance.now() - began);
      await sleep(times.at(-1) > 100 ? Math.random() * 500 : 20);
    }
    return median(times);
  },
};

console.log(JSON.stringify(await measures[measure](await sides[side]())));
process.exit();
