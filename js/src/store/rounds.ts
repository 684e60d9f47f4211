/** Running a procedure of the core's on a store. */

import { throwIfAborted } from "../base/platform.js";
import { deferred, unlessAborted } from "../base/time.js";
import { Driver } from "../engine/driver.js";
import type { Engine } from "../engine/instance.js";
import type { Reply, Request, RoundsAction, RoundsInput } from "../engine/messages.js";
import type { Rounds } from "../engine/module.js";

export interface Run<R, E> {
  /** It must not reject. */
  send(request: Request, signal: AbortSignal): Promise<Reply>;
  /** What to reject with if the procedure fails. */
  toError(error: E): unknown;
  /** Aborting it rejects at once. */
  signal?: AbortSignal | undefined;
  /** Aborting it asks the procedure for an early end. */
  cancel?: AbortSignal | undefined;
  /** The procedure waits for it. It must not reject. */
  report?(report: R): Promise<void>;
}

export async function runRounds<R, O, E>(
  engine: Engine<unknown>,
  machine: Rounds<R, O, E>,
  run: Run<R, E>,
): Promise<O> {
  const { promise, resolve, reject } = deferred<O>();
  const act = (action: RoundsAction<R, O, E>): void => {
    if (action.type === "send") {
      const { id, request } = action;
      driver.request(id, async (signal) => ({ replied: { id, reply: await run.send(request, signal) } }));
    } else if (action.type === "cancel") driver.cancel(action.id);
    else if (action.type === "report") void run.report?.(action.report).then(() => driver.send("resume"));
    else if (action.type === "done") resolve(action.output);
    else reject(run.toError(action.error));
  };
  const driver = new Driver<RoundsInput, RoundsAction<R, O, E>>(engine, machine, { act, failed: reject });
  const cancel = (): void => driver.send("cancel");
  run.cancel?.addEventListener("abort", cancel);
  try {
    throwIfAborted(run.signal);
    driver.send(run.cancel?.aborted ? "cancel" : "tick");
    return await unlessAborted(promise, run.signal);
  } finally {
    run.cancel?.removeEventListener("abort", cancel);
    driver.close();
  }
}
