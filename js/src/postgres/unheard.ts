/**
 * A retry that reads its source again can come with another cursor, and then looks like the next transaction.
 * Only the driver knows that the application never heard how the one before it ended.
 */

import { isObject } from "../base/arguments.js";
import { CheckpointRefused } from "../base/errors.js";
import type { TransactingHold } from "../base/transactions.js";

/** Where `pg` says that the server is ready, and whether it is in a transaction. A wrapper or `pg-native` has none. */
interface Wire {
  prependListener(event: "readyForQuery", listener: (ready: { status: string }) => void): unknown;
}

/** The latest checkpoint of a hold, and whether its transaction is known to have ended. */
const latest = new WeakMap<TransactingHold, { wire: Wire; cursor: string; isOver: boolean }>();
/** The checkpoints in each connection's open transaction. */
const open = new WeakMap<Wire, { isOver: boolean }[]>();

function openOn(wire: Wire): { isOver: boolean }[] {
  const known = open.get(wire);
  if (known) return known;
  const checkpoints: { isOver: boolean }[] = [];
  wire.prependListener("readyForQuery", ({ status }) => {
    if (status === "I") for (const checkpoint of checkpoints.splice(0)) checkpoint.isOver = true;
  });
  open.set(wire, checkpoints);
  return checkpoints;
}

/** Notes a checkpoint, and refuses one that moves on from a transaction whose end was not heard. */
export function checkHeard(hold: TransactingHold, client: unknown, cursor: string): void {
  const connection = isObject(client) && client.connection;
  const isWire = isObject(connection) && "prependListener" in connection && "stream" in connection;
  const wire = isWire ? (connection as unknown as Wire) : undefined;
  const former = latest.get(hold);
  if (former && !former.isOver && former.wire !== wire && former.cursor !== cursor) {
    throw new CheckpointRefused(
      `cannot checkpoint ${JSON.stringify(hold.key)}: its last transaction is still open or has lost its connection, ` +
        "so this one could repeat it; use one transaction at a time, and give a retry the cursor of its first try",
    );
  }
  if (!wire) return void latest.delete(hold);
  const checkpoint = { wire, cursor, isOver: false };
  latest.set(hold, checkpoint);
  openOn(wire).push(checkpoint);
}
