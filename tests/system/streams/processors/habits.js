// A processor with one habit that KCL puts up with, named in its second argument. It appends what it hears to the file
// in its first.
import { appendFileSync } from "node:fs";
import { createInterface } from "node:readline";
import { setTimeout as sleep } from "node:timers/promises";

const [log, habit] = process.argv.slice(2);
const lines = createInterface(process.stdin)[Symbol.asyncIterator]();
const say = (message) => console.log(typeof message === "string" ? message : JSON.stringify(message));
let [shard, start] = [];

async function hear() {
  const { done, value } = await lines.next();
  if (done && habit === "lingering") {
    await sleep(Number(process.argv[4]));
    appendFileSync(log, '{"action":"exit"}\n');
  }
  if (done) process.exit(0);
  const message = JSON.parse(value);
  shard ??= message.shardId;
  start ??= message.sequenceNumber;
  appendFileSync(log, `${JSON.stringify({ shard, ...message })}\n`);
  return message;
}

function checkpoint(members) {
  say(typeof members === "string" ? `{"action":"checkpoint",${members}}` : { action: "checkpoint", ...members });
  return hear();
}

/** A library of KCL 1's. It checkpoints the first record of each batch, and exits on a message that it does not know. */
const kcl1 = (member, known) => async (message) => {
  if (!["initialize", "processRecords", "shutdown", ...known].includes(message.action)) process.exit(1);
  if (message.records) await checkpoint({ [member]: message.records[0].sequenceNumber });
  if (message.reason === "TERMINATE") await checkpoint({ [member]: null });
};

const HABITS = {
  "early-kcl1": kcl1("checkpoint", []),
  kcl1: kcl1("sequenceNumber", ["shutdownRequested"]),
  async start({ action }) {
    if (action === "shardEnded") await checkpoint({ sequenceNumber: start, subSequenceNumber: 0 });
  },
  async number({ records }) {
    if (records) await checkpoint(`"sequenceNumber":${records[1].sequenceNumber},"subSequenceNumber":"0"`);
  },
  async misnamed({ records }) {
    if (records) await checkpoint({ sequence_number: records[0].sequenceNumber });
  },
  async slow({ action }) {
    if (action !== "shutdownRequested") return;
    await sleep(Number(process.argv[4]));
    await checkpoint({});
  },
};

for (;;) {
  const message = await hear();
  await HABITS[habit]?.(message);
  const status = JSON.stringify({ action: "status", responseFor: message.action });
  const isLate = habit === "late" && ["processRecords", "shardEnded"].includes(message.action);
  say(isLate ? `${status}\n{"action":"checkpoint"}` : status);
  if (isLate) await hear();
}
