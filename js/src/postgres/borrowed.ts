/** Running statements through the application's function. No call waits for another, since the edge may cut any off. */

import { checkFunction, isObject } from "../base/arguments.js";
import { throwIfAborted } from "../base/platform.js";
import { unlessAborted } from "../base/time.js";
import type { PostgresFault } from "../engine/messages.js";
import { answerOf, faultOf } from "./driver.js";
import { engine } from "./engine.js";
import type { Server, Session } from "./server.js";

/** Runs one statement outside any transaction, with `values` for its parameters, and resolves with its rows or its result. */
export type Query = (sql: string, values: string[]) => PromiseLike<unknown>;

export function borrowed(query: unknown): Server {
  checkFunction("query", query);
  const opened = new Set<string>();
  /** The application's `COMMIT` then rolls back without an error, so no run may be recorded as complete. */
  let spoiling: PostgresFault | undefined;
  const session: Session = {
    isSerial: false,
    listeners: new Set(),
    logger: undefined,
    async open(key, _, prepare) {
      if (!opened.has(key)) await prepare();
      opened.add(key);
    },
    retain() {},
    async release() {},
    async run({ text, parameter }, signal) {
      if (spoiling) return spoiling;
      try {
        throwIfAborted(signal);
        const result = await unlessAborted((query as Query)(text, parameter === null ? [] : [parameter]), signal);
        return isObject(result) ? answerOf(result) : { code: "Settings", message: "query must resolve with the rows" };
      } catch (error) {
        const fault = faultOf(error);
        if (engine().call((core) => core.postgresIsInTransaction(fault))) spoiling = fault;
        // The tables may be gone.
        opened.clear();
        return fault;
      }
    },
  };
  return { leases: session, workers: session, claims: session, count() {} };
}
