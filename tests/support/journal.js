// Handlers append one line per event to a shared file, so the order of its lines is the order in real time:
//
//   EVENT <tab> WORKER <tab> KEY <tab> TOKEN <tab> CURSOR
//
// The events are `start` (from this cursor), `work` (on the item that this cursor names), `ack` (its checkpoint was
// acknowledged) and `end` (the handler returns, with all its work acknowledged). A cursor is `BASE:COUNT`, which suits
// Kinesis shards and other keys alike.

import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { scratch } from "./paths.js";

const countOf = (cursor) => Number(cursor.split(":")[1] ?? 0);

export class Journal {
  path = join(scratch(), "journal");

  constructor() {
    writeFileSync(this.path, "");
  }

  /** Every hold so far, in the order of their starts. `startLine`, `lastWorkLine` and `endLine` are places in the file. */
  holds() {
    const holds = new Map();
    for (const [line, text] of readFileSync(this.path, "utf8").split("\n").slice(0, -1).entries()) {
      const [event, worker, key, token, cursor] = text.split("\t");
      const [id, count] = [`${worker}\t${key}\t${token}`, countOf(cursor)];
      if (event === "start") {
        if (holds.has(id)) throw new Error(`one hold started twice: ${id}`);
        const progress = { from: count, worked: count, acked: count };
        holds.set(id, { worker, key, token: BigInt(token), cursor, ...progress, startLine: line, lastWorkLine: line });
      }
      const change = { work: { worked: count, lastWorkLine: line }, ack: { acked: count }, end: { endLine: line } };
      Object.assign(holds.get(id), change[event]);
    }
    return [...holds.values()];
  }

  /** How many keys each worker is at work on: their newest hold has an acknowledged checkpoint and no end. */
  spread() {
    const counts = {};
    for (const hold of new Map(this.holds().map((hold) => [hold.key, hold])).values()) {
      if (hold.endLine === undefined && hold.acked > hold.from) counts[hold.worker] = (counts[hold.worker] ?? 0) + 1;
    }
    return counts;
  }

  /** Every broken promise, in words. Only the `interrupted` workers may leave a hold without ending it. */
  violations({ interrupted = [] } = {}) {
    const found = [];
    const last = new Map();
    for (const next of this.holds()) {
      const former = last.get(next.key);
      last.set(next.key, next);
      if (!former) continue;
      const fault = (text) =>
        found.push(`${next.key}, from ${former.worker} (${former.token}) to ${next.worker} (${next.token}): ${text}`);
      const ended = former.endLine !== undefined;
      if (next.token <= former.token) fault("the token did not grow");
      if (former.lastWorkLine > next.startLine) fault("both ran at once");
      if (!interrupted.includes(former.worker) && !(former.endLine < next.startLine)) fault("the first had not ended");
      if (next.from < former.acked) fault(`resumed from ${next.from}, but ${former.acked} was acknowledged`);
      if (next.from > former.worked) fault(`resumed from ${next.from}, but only ${former.worked} was done`);
      if (ended && next.from < former.worked) fault(`replayed ${former.worked - next.from} after a clean end`);
    }
    return found;
  }
}
