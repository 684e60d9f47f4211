import type { Turn } from "./turn.js";

/** The turn under which the work of `once` runs. */
export interface Run extends Omit<Turn, "release" | typeof Symbol.asyncDispose> {
  /** The period's name, or the time at which it began, such as `2026-03-01T00:00:00Z` or `2026-07-01T00:00:00+01:00`. */
  readonly period: string;
}

/**
 * The run for the work, and whether the work is still unaware of any suspension or loss. If it is, it has not returned
 * early for one. `listens` says whether the application hears of them in another way.
 */
export function createRun(turn: Turn, period: string, listens: boolean): { run: Run; isUnaware(): boolean } {
  const firstSignal = turn.signal;
  let hasNoticed = false;
  const listening = <T>(value: T): T => {
    listens = true;
    return value;
  };
  const looking = <T>(value: T): T => {
    hasNoticed ||= !turn.held;
    return value;
  };
  const run: Run = {
    period,
    token: turn.token,
    key: turn.key,
    conditionCheck: turn.conditionCheck,
    get signal() {
      return listening(turn.signal);
    },
    get ended() {
      return listening(turn.ended);
    },
    get held() {
      return looking(turn.held);
    },
    get remaining() {
      return looking(turn.remaining);
    },
    get deadline() {
      return looking(turn.deadline);
    },
  };
  return { run, isUnaware: () => !hasNoticed && !(listens && firstSignal.aborted) };
}
