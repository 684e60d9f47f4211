import { checkOptions, checkSignal } from "../arguments.js";
import { engine, Refusal, randomSeed } from "../engine/index.js";
import type { Reply } from "../engine/messages.js";
import { carryOut, checkStore, withOpenStore } from "../host/requests.js";
import { nextTurn, unlessAborted } from "../host/time.js";
import type { CallOptions, Store } from "./types.js";

/** A store failed the conformance suite. The message names the check and what went wrong. */
export class Nonconformance extends Error {
  override readonly name = "Nonconformance";
}

/**
 * Runs the checks that every store must pass, and rejects with {@link Nonconformance} at the first that fails.
 *
 * It writes about 1,100 rows under keys of its own and deletes them if it passes, so give it a table that no
 * worker uses.
 */
export async function checkConformance(store: Store, options: CallOptions = {}): Promise<void> {
  checkStore(store);
  const signal = checkSignal(checkOptions("the options", options, ["signal"]).signal);
  await withOpenStore(store, signal, async () => {
    const instance = engine();
    const seed = randomSeed();
    const suite = instance.call((core) => new core.Conformance(seed));
    try {
      for (let replies: Reply[] = []; ; await nextTurn()) {
        const requests = instance.call(() => suite.next(replies));
        if (requests.length === 0) return;
        const calls = requests.map((request) => ({ request, controller: new AbortController() }));
        const answers = calls.map(({ request, controller }) => carryOut(store, request, controller.signal));
        replies = await unlessAborted(Promise.all(answers), signal).catch((reason) => {
          for (const { controller } of calls) controller.abort(reason);
          throw reason;
        });
      }
    } catch (error) {
      throw error instanceof Refusal ? new Nonconformance(error.message) : error;
    } finally {
      instance.free(suite);
    }
  });
}
