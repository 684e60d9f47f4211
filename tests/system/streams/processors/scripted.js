// Speaks the protocol by hand, and appends what it hears to the file in its first argument. The second is a fault, which
// the first process on shard 0 makes in its second batch.
import { appendFileSync, existsSync, writeFileSync } from "node:fs";
import { createInterface } from "node:readline";
import { setTimeout as sleep } from "node:timers/promises";

const [log, fault] = process.argv.slice(2);
const lines = createInterface(process.stdin)[Symbol.asyncIterator]();
const say = (message) => console.log(JSON.stringify(message));
let [shard, batches] = [undefined, 0];

async function hear() {
  const { done, value } = await lines.next();
  if (done) process.exit(0);
  const message = JSON.parse(value);
  shard ??= message.shardId;
  appendFileSync(log, `${JSON.stringify({ shard, pid: process.pid, ...message })}\n`);
  return message;
}

function checkpoint(sequenceNumber) {
  say({ action: "checkpoint", sequenceNumber });
  return hear();
}

const FAULTS = {
  exit: () => process.exit(3),
  hang: () => sleep(3_600_000),
  status: () => say({ action: "status", responseFor: "initialize" }),
  long: () => console.log("x".repeat(2 << 20)),
};

for (;;) {
  const { action, records } = await hear();
  if (fault === "checkpoints" && action !== "shutdownRequested") {
    const positions = [records?.[1].sequenceNumber ?? "1", records?.[0].sequenceNumber, "9".repeat(60), 7];
    for (const position of action === "processRecords" ? positions : [null]) await checkpoint(position);
  } else if (action === "processRecords" && FAULTS[fault]) {
    if (++batches === 2 && shard.endsWith("0") && !existsSync(`${log}.failed`)) {
      writeFileSync(`${log}.failed`, "");
      await FAULTS[fault]();
    } else {
      await checkpoint(null);
    }
  }
  console.log('\x1b[2Jnot a message\n\n{"action":"log"}');
  say({ action: "status", responseFor: action });
}
