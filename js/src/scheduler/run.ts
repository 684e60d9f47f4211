import type { Hold } from "../share/hold.js";
import { readTime } from "../wake/when.js";
import { engine } from "./engine.js";

/** One run of a key. It is a hold, with a token, a cursor and checkpoints. Its methods need no `this`. */
export interface Run extends Omit<Hold, "finish" | "reportLoad" | "alive" | "position"> {
  /** The time that it is for: the first occurrence that it serves, or else that of its first wake. */
  readonly scheduledFor: Date;
  /** 1, and one more for each run that has failed or crashed since one completed. */
  readonly attempt: number;
  /** Asks for another run at `time`. If the handler then throws, that time replaces the back-off. */
  runAgainAt(time: Date): void;
  /** Deletes the key, with its cursor and its timer, if this run completes. A wake during the run makes it anew. */
  remove(): void;
}

export function createRun(
  hold: Hold,
  attempt: number,
  scheduledForMs: number,
  wishes: { runAgainAt(timeMs: number): void; remove(): void },
): Run & Hold {
  const runAgainAt = (time: Date): void => {
    const [given, wall] = [readTime("the time", time), Date.now()];
    wishes.runAgainAt(engine().checkRange((core) => core.checkTime(given, wall)));
  };
  return Object.assign(hold, { attempt, scheduledFor: new Date(scheduledForMs), runAgainAt, remove: wishes.remove });
}
