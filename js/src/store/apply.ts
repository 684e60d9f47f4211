import { isObject, wrongType } from "../base/arguments.js";
import { engine } from "../engine/index.js";
import { readOutcome } from "./requests.js";
import type { Outcome, Row, Write } from "./types.js";

/**
 * Decides a write against the row as it is now, for a store that has no conditional writes of its own.
 *
 * Call it inside the transaction that read `row`. If the outcome is `applied`, store its row (or delete the
 * row, if it has none) before you answer with it.
 */
export function apply(row: Row | null | undefined, write: Write): Outcome {
  if (typeof (row ?? "") !== "string") throw wrongType("the row", row, "the text that was stored, or undefined");
  if (!isObject(write)) throw wrongType("the write", write, "the write that the store was given");
  return readOutcome(engine().call((core) => core.apply(row ?? undefined, write)));
}
