import { isObject, wrongType } from "../base/arguments.js";
import { CheckpointRefused, LeaseLost } from "../base/errors.js";
import { type Link, type TransactingHold, transactionsOf } from "../base/transactions.js";
import { faultOf, isRecipe } from "./driver.js";
import { engine, type PostgresPlace } from "./engine.js";
import { senderOf } from "./libraries.js";
import { checkHeard } from "./unheard.js";

export async function checkpointIn(
  [names]: PostgresPlace,
  client: unknown,
  lease: unknown,
  rest: readonly unknown[],
): Promise<void> {
  const [given] = rest;
  const { hold, pretend, cursorOf } = transactionsOf(lease) ?? {};
  const place: PostgresPlace = [hold?.scheduler === undefined ? names : { ...names, scheduler: hold.scheduler }, false];
  let [run, sent]: [ReturnType<typeof senderOf> | undefined, Promise<void> | undefined] = [undefined, undefined];
  try {
    // It would pick any of its connections, and so perhaps the transaction of another key.
    if (isRecipe(client)) {
      throw new CheckpointRefused("cannot checkpoint: give the client on which you have sent BEGIN, and not its pool");
    }
    const sender = senderOf(client);
    run = sender;
    // It is often a last page's missing `next`. A mere fence would let each run store that page again.
    if (rest.length > 0 && given === undefined && cursorOf && isObject(lease) && !("records" in lease)) {
      throw wrongType("the cursor", given, "a string, or leave the argument out to only fence");
    }
    if (pretend) return await pretend(cursorOf?.(given));
    const [key, token] = [hold?.key ?? (isObject(lease) && lease.key), isObject(lease) && lease.token];
    if (typeof key !== "string" || typeof token !== "bigint") {
      throw wrongType("the hold", lease, "the hold, run, batch or turn that leasekit gave you");
    }
    if (given !== undefined && !hold)
      throw new TypeError("only a worker's hold or batch has a checkpoint; give no cursor");
    const send = async (link?: Link): Promise<void> => {
      const statement = engine().call((core) =>
        core.postgresCheckpoint(place, key, token, hold?.isShard ?? false, link),
      );
      const answer = await sender(statement).catch((error) => refuse(error, key, hold));
      if (link && answer === "bare") hold?.bare(link.cursor);
    };
    const begin = (link?: Link): void => {
      sent = send(link);
    };
    const cursor = cursorOf?.(given);
    // The retry of a batch has the same records, and so the same cursor.
    if (hold && !hold.isShard && cursor !== undefined) checkHeard(hold, client, cursor);
    await (cursor === undefined ? begin() : hold?.link(cursor, begin));
  } catch (error) {
    hold?.refused(false);
    await run?.(engine().call((core) => core.postgresFailTransaction())).catch(() => {});
    throw error;
  }
  return sent;
}

function refuse(error: unknown, key: string, hold: TransactingHold | undefined): never {
  const fault = faultOf(error);
  const known = engine().call((core) => core.postgresCheckpointFailed(key, fault, !hold));
  if (!known) throw error;
  if (known.lost === "taken") hold?.disowned();
  if (known.lost === "outOfStep" || known.lost === "repeated") hold?.refused(known.lost === "repeated");
  throw known.lost ? new LeaseLost(known.lost, known.message) : new CheckpointRefused(known.message);
}
