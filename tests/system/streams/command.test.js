import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { closeSync, openSync } from "node:fs";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { after, describe, test } from "node:test";
import { command, scratch } from "../../support/paths.js";
import { fakeAws, run } from "../../support/processes.js";
import { sleep, until } from "../../support/wait.js";
import { startKinesis } from "./streams.js";

const kinesis = await startKinesis();
after(() => kinesis.stop());

/** The store is the default one, in `cwd`. Nobody reads the output until `read` is called. */
function consume(t, cwd, args, stdout = "pipe", endpoint = kinesis.endpoint) {
  const child = spawn(command, ["consume", ...args], {
    cwd,
    env: fakeAws(endpoint),
    stdio: ["ignore", stdout, "pipe"],
  });
  t.after(() => child.kill("SIGKILL"));
  // Without a listener, Node discards the output when the process exits.
  child.stdout?.on("readable", () => {});
  const ended = Promise.all([once(child, "exit"), text(child.stderr)]).then(([[code], log]) => ({ code, log }));
  let output = "";
  const lines = () => {
    for (let piece = child.stdout.read(); piece; piece = child.stdout.read()) output += piece;
    return output.split("\n").slice(0, -1).map(JSON.parse);
  };
  const read = (last) => until(`record ${last}`, () => lines().some((line) => numberOf(line) === last) && lines());
  return { child, ended, lines, read };
}

/** A pipe that has no reader from the start, so that nothing written to it can count as printed. */
async function closedPipe() {
  const path = join(scratch(), "pipe");
  await run("mkfifo", [path]);
  const [reader, writer] = [openSync(path, "r+"), openSync(path, "w")];
  closeSync(reader);
  return writer;
}

const numberOf = (line) => Number(atob(line.data));

describe("leasekit consume", { concurrency: true }, () => {
  test("prints JSON lines, and resumes after a clean stop", async (t) => {
    const [stream, cwd] = [await kinesis.createStream(1), scratch()];
    await stream.produce(2);
    const first = consume(t, cwd, [stream.name, "--from", "2020-01-01T01:00:00+01:00"]);
    const { sequenceNumber, arrivedAtMs, ...rest } = (await first.read(1))[1];
    const origin = { stream: stream.name, shard: "shardId-000000000000" };
    assert.deepEqual(rest, { ...origin, subSequenceNumber: 0, partitionKey: "key-1", data: btoa("1") });
    assert(/^\d{56}$/.test(sequenceNumber) && arrivedAtMs <= Date.now());
    first.child.kill("SIGTERM");
    assert.equal((await first.ended).code, 0);
    await stream.produce(1);
    assert.deepEqual((await consume(t, cwd, [stream.name]).read(2)).map(numberOf), [2]);
  });

  test("loses nothing behind a full pipe, a closed pipe or a full disk", async (t) => {
    const [stream, cwd] = [await kinesis.createStream(1), scratch()];
    const args = [stream.name, "--lease-duration", "4s"];
    await stream.produce(1500, 1000);

    const full = await consume(t, cwd, args, openSync("/dev/full", "w")).ended;
    assert(full.code === 1 && full.log.includes("cannot write the output"), full.log);
    const { code, log } = await consume(t, cwd, args, await closedPipe()).ended;
    assert(code === 0 && !log.includes("panicked"), log);

    const blocked = consume(t, cwd, args);
    await until("some output", () => blocked.child.stdout.readableLength);
    await sleep(500);
    blocked.child.kill("SIGTERM");
    assert.equal((await blocked.ended).code, 0);
    await until("the end of the output", () => blocked.lines() && blocked.child.stdout.readableEnded);
    const printed = blocked.lines().map(numberOf);
    const next = numberOf((await consume(t, cwd, args).read(1499))[0]);
    assert(
      printed[0] === 0 && printed.length < 1500 && next > 0 && next <= printed.length,
      `${printed.length}, ${next}`,
    );
  });

  for (const [reader, taken] of [
    ["sleep 0.5", 0],
    ["read a; read b; read c", 3],
  ]) {
    test(`checkpoints only what has left a pipe, whose reader runs \`${reader}\``, async (t) => {
      const [stream, cwd] = [await kinesis.createStream(1), scratch()];
      await stream.produce(100);
      const line = `"$0" consume "$1" --store sqlite:leasekit.db | { until read -t 0; do sleep 0.05; done; ${reader}; exit 1; }; true`;
      await run("bash", ["-c", line, command, stream.name], { cwd, env: fakeAws(kinesis.endpoint) });
      assert.equal(numberOf((await consume(t, cwd, [stream.name]).read(99))[0]), taken);
    });
  }

  test("checkpoints nothing that is unread in a socket, which is Node's pipe", async (t) => {
    const [stream, cwd] = [await kinesis.createStream(1), scratch()];
    await stream.produce(100);
    const reader = spawn("bash", ["-c", "until read -t 0; do sleep 0.05; done; sleep 0.5"]);
    const writer = consume(t, cwd, [stream.name], reader.stdin);
    assert.equal((await writer.ended).code, 0);
    assert.equal((await consume(t, cwd, [stream.name]).read(99)).length, 100);
  });

  test("follows splits on kinesalite itself, which names no children and is behind at every end", async (t) => {
    const stream = await kinesis.createStream(1);
    await stream.produce(5);
    await stream.split(0);
    await stream.merge(0);
    await stream.produce(5);
    const worker = consume(t, scratch(), [stream.name, "--lease-duration", "4s"], "pipe", kinesis.bare);
    assert.deepEqual((await worker.read(9)).map(numberOf), [0, 1, 2, 3, 4, 5, 6, 7, 8, 9]);
  });

  test("names the cause of what cannot work", async (t) => {
    for (const [args, status, words] of [
      [["nowhere"], 1, /"nowhere".*never creates a stream/],
      [["a b"], 2, /is no stream/],
      [["a", "--from", "yesterday"], 2, /write oldest, latest/],
      [["a", "--from", "2999-01-01"], 1, /in the future/],
      [["a", "--poll-interval", "1ms"], 2, /choose 200/],
    ]) {
      const { code, log } = await consume(t, scratch(), args).ended;
      assert(code === status && words.test(log), `${args}: ${code} ${log}`);
    }
  });
});
