/** What schedulers and locks can do only on PostgreSQL: bulk calls, notifications, and orders in the application's transaction. */

import { wrongType } from "../base/arguments.js";
import { StoreError } from "../base/errors.js";
import type { Inside, Scheduling } from "../store/scheduling.js";
import { faultOf, isRecipe } from "./driver.js";
import { engine, type PostgresPlace } from "./engine.js";
import { senderOf } from "./libraries.js";
import type { Server } from "./server.js";

export function scheduling({ leases, claims }: Server, place: PostgresPlace): Scheduling {
  const [text, topic] = engine().call((core) => core.postgresBulk(place));
  return {
    kind: "postgres",
    async bulk(parameter, isOfWorker, signal) {
      const outcome = await (isOfWorker ? claims : leases).run({ text, parameter }, signal);
      if (typeof outcome === "string") return outcome;
      const { kind, message } = engine().call((core) => core.postgresFailure(place, outcome));
      throw new StoreError(kind, message);
    },
    listen(nudge) {
      const listener = (payload: string | undefined): void => void (payload === topic && nudge());
      claims.listeners.add(listener);
      claims.retain();
      return () => void (claims.listeners.delete(listener) && claims.release());
    },
    listenForTurns(start, hear) {
      const listener = (payload: string | undefined): void => void (payload?.startsWith(start) && hear(payload));
      leases.listeners.add(listener);
      return () => void leases.listeners.delete(listener);
    },
    within: (client, work) => within(place, client, work),
  };
}

async function within(place: PostgresPlace, client: unknown, work: (inside: Inside) => Promise<void>): Promise<void> {
  // A pool would pick any of its connections.
  if (isRecipe(client))
    throw wrongType("the client", client, "the pg client on which you have sent BEGIN, and not its pool");
  const send = senderOf(client);
  try {
    await work({
      look: async () => JSON.parse(await send(engine().call((core) => core.postgresLookFromInside(place)))),
      mail: (letters) => send(engine().call((core) => core.postgresMail(place, letters))).then(() => {}, explain),
    });
  } catch (error) {
    // An application that caught the error could otherwise commit its change without the wake.
    await send(engine().call((core) => core.postgresFailTransaction())).catch(() => {});
    throw error;
  }
}

function explain(error: unknown): never {
  const words = engine().call((core) => core.postgresMailFailed(faultOf(error)));
  throw words === null ? error : new TypeError(words, { cause: error });
}
