import { checkOptions, checkSignal } from "../base/arguments.js";
import { randomSeed } from "../engine/instance.js";
import { kit } from "../engine/testing.js";
import { carryOut, checkStore, withOpenStore } from "./requests.js";
import { runRounds } from "./rounds.js";
import type { CallOptions, Store } from "./types.js";

/** A store failed the conformance suite. The message names the check and what went wrong. */
export class Nonconformance extends Error {
  override readonly name = "Nonconformance";
}

/**
 * Runs the checks that every store must pass, and rejects with {@link Nonconformance} at the first that fails.
 *
 * It writes about 1,100 rows under keys of its own and deletes them if it passes, so give it a table that no
 * worker uses. If the store has `schedulerRows`, it also checks those of a scheduler named `conformance`.
 */
export async function checkConformance(store: Store, options: CallOptions = {}): Promise<void> {
  checkStore(store);
  const signal = checkSignal(checkOptions("the options", options, ["signal"]).signal);
  await check("conformance", store, signal);
  if (store.schedulerRows) await check("indexConformance", store.schedulerRows("conformance"), signal);
}

function check(kind: "conformance" | "indexConformance", store: Store, signal: AbortSignal | undefined): Promise<null> {
  return withOpenStore(store, signal, () => {
    const [instance, seed] = [kit(), randomSeed()];
    return runRounds(
      instance,
      instance.call((core) => core.start(kind as "conformance", {}, seed)),
      {
        send: (request, signal) => carryOut(store, request, signal),
        toError: (message) => new Nonconformance(message),
        signal,
      },
    );
  });
}
