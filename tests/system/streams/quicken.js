// kinesalite spends most of its time converting numbers with bignumber.js. These give the same results with BigInt.
import db from "kinesalite/db/index.js";

const { parseSequence, partitionKeyToHashKey } = db;
const hex = (number, digits) => BigInt(number).toString(16).padStart(digits, "0");
const hashKeys = new Map();

db.partitionKeyToHashKey = (key) => hashKeys.get(key) ?? hashKeys.set(key, partitionKeyToHashKey(key)).get(key);

db.stringifySequence = ({ shardCreateTime, shardIx = 0, seqIx = 0, seqTime = shardCreateTime }) => {
  const [created, time] = [shardCreateTime, seqTime].map((ms) => hex(Math.floor(ms / 1000), 9));
  return String(BigInt(`0x2${created}${hex(shardIx % 16, 1)}${hex(seqIx ?? 0, 16)}00${time}${hex(shardIx, 8)}2`));
};

db.parseSequence = (sequence) => {
  const fields = /^2(.{9}).([0-7].{15})00(.{9})([0-7].{7})2$/.exec(hex(sequence, 0));
  if (!fields) return parseSequence(sequence);
  const [created, seqIx, time, shardIx] = fields.slice(1).map((digits) => BigInt(`0x${digits}`));
  const [shardCreateTime, seqTime] = [Number(created) * 1000, Number(time) * 1000];
  return { shardCreateTime, seqIx: String(seqIx), byte1: "00", seqTime, shardIx: Number(shardIx), version: 2 };
};
