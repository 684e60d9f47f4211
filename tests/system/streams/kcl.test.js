import assert from "node:assert/strict";
import { createHash } from "node:crypto";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { after, describe, test } from "node:test";
import { memory } from "leasekit";
import { consume } from "leasekit/kinesis";
import { startDynoxide } from "../../support/dynoxide.js";
import { scratch } from "../../support/paths.js";
import { run } from "../../support/processes.js";
import { sleep } from "../../support/wait.js";
import { Fleet, java } from "./fleet.js";
import { aggregate, startKinesis } from "./streams.js";

const [dynamo, kinesis] = await Promise.all([startDynoxide(), startKinesis()]);
after(() => Promise.all([dynamo.stop(), kinesis.stop()]));

describe("a running application moves to leasekit and back, one worker at a time", { concurrency: true }, () => {
  for (const kcl of ["2.7.2", "3.5.1"]) {
    test(`KCL ${kcl}`, async (t) => {
      const stream = await kinesis.createStream(4);
      const fleet = new Fleet(t, { dynamo, stream, table: await dynamo.loadTable(), durationMs: 4000 });
      let isProducing = true;
      const producing = (async () => {
        for (; isProducing; await sleep(500)) {
          // On a busy machine, a large backlog makes pages so slow that KCL gives each of them up.
          if (stream.produced < fleet.numbers().length + 400) await stream.produce(40);
        }
      })();
      const stopProducing = () => {
        isProducing = false;
        return producing;
      };
      t.after(stopProducing);

      // KCL 3.5 workers that start together race for their migration row, and the loser exits.
      const workers = [await fleet.join(kcl), await fleet.join(kcl)];
      await fleet.caughtUp();
      // Shards end under KCL and under leasekit, and each reads children whose rows the other made.
      for (const [kind, reshard] of [
        ["rust", () => stream.split(0)],
        ["node", () => stream.split(2)],
        [kcl, () => stream.merge(1)],
        [kcl, () => stream.split(0)],
      ]) {
        workers.push(await fleet.join(kind));
        await workers.shift().stop();
        await reshard();
        await sleep(1000);
        await fleet.caughtUp();
      }
      await stopProducing();
      t.diagnostic(`${await fleet.caughtUp()} of ${stream.produced} records came twice`);
    });
  }
});

test("aggregates come apart as they do in KCL, less the parts of other shards", async (t) => {
  let state = 7;
  const below = (limit) => {
    state = (state * 48271) % 2147483647;
    return state % limit;
  };
  const stream = await kinesis.createStream(2);
  const [{ HashKeyRange }] = await stream.open();
  const last = BigInt(HashKeyRange.EndingHashKey);
  const samples = Array.from({ length: 1000 }, (_, index) => {
    const keys = [`k${index}`, "ключ", "a"];
    const hashKeys = ["0", String(last), String(last + BigInt(below(2)))];
    const parts = Array.from({ length: below(20) === 0 ? 200 : below(5) }, () => ({
      key: below(200) === 0 ? undefined : below(keys.length),
      hashKey: below(3) === 0 && index % 2 ? undefined : below(2 + (index % 3 === 0)),
      data: Buffer.alloc(below(200), below(256)),
      tag: below(4) === 0 ? "tag" : undefined,
    }));
    const bytes = aggregate({ keys, hashKeys, parts });
    if (below(8) === 0) bytes[below(bytes.length)] ^= 1;
    return below(12) === 0 ? bytes.subarray(0, 1 + below(24)) : bytes;
  });
  // The MD5 of this key is in the first shard.
  const outer = "a";
  const input = join(scratch(), "samples");
  writeFileSync(input, samples.map((bytes) => `${bytes.toString("base64")}\n`).join(""));
  // Given the shard's range, KCL would drop the shard's own parts along with the others.
  const output = await run(...java("3.5.1", "Deaggregate", [input, outer, String(2n ** 128n - 1n)]));
  const isOwn = (line) => {
    const [, , key, hashKey] = line.split(" ");
    return BigInt(hashKey === "null" ? `0x${createHash("md5").update(key, "base64").digest("hex")}` : hashKey) <= last;
  };
  const expected = output.split("\n").filter((line) => line.startsWith("@ ") && isOwn(line));

  await stream.put(samples.slice(0, 500).map((bytes) => [outer, bytes]));
  await stream.put(samples.slice(500).map((bytes) => [outer, bytes]));
  await stream.put([["c", "end"]]);
  const [stop, lines, notices] = [new AbortController(), [], new Set()];
  const onNotice = ({ kind }) => notices.add(kind);
  const options = { client: kinesis.client, stream: stream.name, signal: stop.signal, onNotice, logger: { warn() {} } };
  await consume(memory(), { ...options, skipForeignParts: true }, ({ records }) => {
    for (const { subSequenceNumber, partitionKey, explicitHashKey = null, data } of records) {
      const [key, text] = [partitionKey, data].map((bytes) => Buffer.from(bytes).toString("base64"));
      if (partitionKey === "c") stop.abort();
      else lines.push(`@ ${subSequenceNumber} ${key} ${explicitHashKey} ${text}`);
    }
  });
  for (const [index, line] of [...expected, undefined].entries()) assert.equal(lines[index], line);
  assert(notices.has("aggregateDamaged") && notices.has("aggregateSkipped") && lines.length > 2000);
  t.diagnostic(`${samples.length} records became ${lines.length}`);
});
