import { isObject, wrongType } from "../base/arguments.js";
import { CheckpointRefused, LeaseLost } from "../base/errors.js";
import { type Link, type TransactingHold, transactionsOf } from "../base/transactions.js";
import { answerOf, type Client, faultOf, isRecipe } from "./driver.js";
import { engine, type PostgresPlace } from "./engine.js";
import { checkHeard } from "./unheard.js";

export async function checkpointIn(
  [names]: PostgresPlace,
  client: Client,
  lease: unknown,
  given: unknown,
): Promise<void> {
  const { hold, cursorOf } = transactionsOf(lease) ?? {};
  const place: PostgresPlace = [hold?.scheduler === undefined ? names : { ...names, scheduler: hold.scheduler }, false];
  if (!isObject(client) || typeof client.query !== "function") {
    hold?.refused(false);
    throw wrongType("the client", client, "the pg client on which you have sent BEGIN");
  }
  // It would pick any of its connections, and so perhaps the transaction of another key.
  if (isRecipe(client)) {
    hold?.refused(false);
    throw new CheckpointRefused("cannot checkpoint: give the client on which you have sent BEGIN, and not its pool");
  }
  let sent: Promise<void> | undefined;
  try {
    const [key, token] = [hold?.key ?? (isObject(lease) && lease.key), isObject(lease) && lease.token];
    if (typeof key !== "string" || typeof token !== "bigint") {
      throw wrongType("the lease", lease, "the hold, run, batch or turn that leasekit gave you");
    }
    if (given !== undefined && !hold)
      throw new TypeError("only a worker's hold or batch has a checkpoint; give no cursor");
    const send = (link?: Link): void => {
      const sql = (): string =>
        engine().call((core) => core.postgresCheckpoint(place, key, token, hold?.isShard ?? false, link));
      sent = run(client, key, hold, sql).then((answer) => {
        if (link && answer === "bare") hold?.bare(link.cursor);
      });
    };
    const cursor = cursorOf?.(given);
    // The retry of a batch has the same records, and so the same cursor.
    if (hold && !hold.isShard && cursor !== undefined) checkHeard(hold, client, cursor);
    await (cursor === undefined ? send() : hold?.link(cursor, send));
  } catch (error) {
    hold?.refused(false);
    await client.query(engine().call((core) => core.postgresFailTransaction())).catch(() => {});
    throw error;
  }
  return sent;
}

async function run(client: Client, key: string, hold: TransactingHold | undefined, sql: () => string): Promise<string> {
  try {
    return answerOf(await client.query(sql()));
  } catch (error) {
    const fault = faultOf(error);
    const known = engine().call((core) => core.postgresCheckpointFailed(key, fault));
    if (!known) throw error;
    if (known.lost === "taken") hold?.disowned();
    if (known.lost === "outOfStep" || known.lost === "repeated") hold?.refused(known.lost === "repeated");
    throw known.lost ? new LeaseLost(known.lost, known.message) : new CheckpointRefused(known.message);
  }
}
