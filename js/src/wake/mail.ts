/** Wakes and timers in the application's own PostgreSQL transaction. */

import { zoneOffsets } from "../base/zone.js";
import type { Letters, When, ZoneOffsets, ZoneQuery } from "../engine/messages.js";
import type { Inside } from "../store/scheduling.js";
import type { Rows } from "./rows.js";

type Order = [keys: string[], when: When | undefined];

/** Returns how to mail an order. That is read only inside the transaction, so that a wrong one makes it fail. */
export function mailer(rows: Rows): (client: unknown, read: () => Order) => Promise<void> {
  let hasMailed = false;

  /** Creates the tables if they are missing, and returns the store's time. */
  async function look(inside: Inside): Promise<number> {
    const { exists, timeMs } = await inside.look();
    if (!exists) await rows.whileOpen(async () => {});
    return timeMs;
  }

  async function post(inside: Inside, [keys, when]: Order): Promise<void> {
    const wall = Date.now();
    for (let time: number | undefined, zone: [ZoneQuery, ZoneOffsets] | undefined; ; ) {
      const answer: Letters = rows.engine().checkRange((core) => core.letters(keys, when, wall, hasMailed, time, zone));
      if (answer === "needsLook") time = await look(inside);
      else if ("needsZone" in answer) zone = [answer.needsZone, zoneOffsets(answer.needsZone)];
      else return inside.mail(answer.ready);
    }
  }

  return async (client, read) => {
    const { scheduling } = rows;
    if (scheduling?.kind !== "postgres") throw new TypeError("only a scheduler on PostgreSQL takes a transaction");
    try {
      await scheduling.within(client, async (inside) => post(inside, read()));
      hasMailed = true;
    } catch (error) {
      hasMailed = false;
      throw error;
    }
  };
}
