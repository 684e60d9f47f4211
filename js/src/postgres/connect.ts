/** Getting a connection from a server that may be slow or silent. `core/src/stores/postgres/connection.rs` has the rules. */

import { deferred, unlessAborted } from "../base/time.js";
import { Connection } from "./connection.js";
import type { Recipe } from "./driver.js";
import { engine, limits } from "./engine.js";

/** With what the cancelled statement was waiting for, if that is worth a warning. */
type Connected = [connection: Connection, warning: string | null];

/** The first of a patient attempt and a row of hasty ones. It has cancelled what ran under the tag `abandoned`. */
export async function connect(pool: Recipe, abandoned: bigint | undefined, signal: AbortSignal): Promise<Connected> {
  const { connectMs, hastyMs } = limits();
  const first = deferred<Connected>();
  const attempts: AbortController[] = [];
  let isOver = false;

  async function attempt(): Promise<void> {
    const controller = new AbortController();
    attempts.splice(1).pop()?.abort();
    attempts.push(controller);
    let connection: Connection | undefined;
    try {
      connection = new Connection(pool);
      await connection.open(controller.signal);
      const warning = abandoned === undefined ? null : await cancel(connection, abandoned, controller.signal);
      if (isOver) return connection.close();
      isOver = true;
      first.resolve([connection, warning]);
    } catch (error) {
      connection?.close();
      if (controller.signal.aborted) return;
      isOver = true;
      first.reject(error);
    }
  }

  const stop = (reason: unknown): void => {
    isOver = true;
    first.reject(reason);
  };
  const hasty = setInterval(attempt, hastyMs);
  const limit = setTimeout(stop, connectMs, new Error("no answer to a new connection in time"));
  signal.addEventListener("abort", () => stop(signal.reason));
  void attempt();
  try {
    return await first.promise;
  } finally {
    clearInterval(hasty);
    clearTimeout(limit);
    for (const controller of attempts) controller.abort();
  }
}

/** A server that refuses this cannot be helped, and is used all the same. */
async function cancel(connection: Connection, tag: bigint, signal: AbortSignal): Promise<string | null> {
  const statement = engine().call((core) => core.postgresCancel(tag));
  const outcome = await unlessAborted(connection.run(statement), signal);
  if (!engine().call((core) => core.postgresIsAnswer(outcome))) throw outcome;
  return typeof outcome === "string" ? engine().call((core) => core.postgresWhatHeldUp(outcome)) : null;
}
