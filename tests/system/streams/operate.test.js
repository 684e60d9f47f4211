import assert from "node:assert/strict";
import { join } from "node:path";
import { test } from "node:test";
import { Monitor } from "leasekit";
import { consume } from "leasekit/kinesis";
import { sqlite } from "leasekit/sqlite";
import { command, scratch } from "../../support/paths.js";
import { fakeAws, run } from "../../support/processes.js";
import { sleep, until } from "../../support/wait.js";
import { KEYS, startKinesis } from "./streams.js";

test("a running consumer shows its lag and tree, and replays from a time before a split, in order", async (t) => {
  const [kinesis, cwd, stop, monitor] = [await startKinesis(), scratch(), new AbortController(), new Monitor()];
  const stream = await kinesis.createStream(1);
  await stream.produce(50);
  await sleep(2000);
  const time = new Date().toISOString();
  await sleep(2000);
  await stream.produce(KEYS);
  await stream.split(0);
  await stream.produce(KEYS);

  const seen = [];
  const options = { client: kinesis.client, stream: stream.name, leaseDurationMs: 4000, signal: stop.signal, monitor };
  const done = consume(sqlite(join(cwd, "leasekit.db")), options, ({ records }) => {
    seen.push(...records.map(({ data }) => Number(Buffer.from(data))));
  });
  t.after(() => {
    stop.abort();
    return done.finally(kinesis.stop);
  });
  await until("every record", () => new Set(seen).size === stream.produced);
  await until("a lag metric", () => monitor.prometheus().includes("\nleasekit_lag_seconds "));

  const leasekit = (...args) => run(command, ["--quiet", ...args], { cwd, env: fakeAws(kinesis.endpoint) });
  const tree = /^└─ shardId-0+ {2}finished, closed\n {3}├─ shardId-0+1 {2}held, \w+ behind\n {3}└─ /m;
  let status;
  // After a stall, a shard is rightly shown as expired until it is claimed again.
  await until(
    () => `${tree} in\n${status}`,
    async () => {
      status = await leasekit("status", "--stream", stream.name);
      return tree.test(status);
    },
  );
  t.diagnostic(status);

  const first = seen.length;
  t.diagnostic(await leasekit("rewind", "--all", "--to", time, "--execute"));
  await until("the replay", () => new Set(seen.slice(first)).size === 2 * KEYS);
  const replay = [...new Set(seen.slice(first))];
  assert.deepEqual(
    replay.slice(0, KEYS),
    Array.from({ length: KEYS }, (_, index) => 50 + index),
  );
});
