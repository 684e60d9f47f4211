/** Take plans for code that keeps no state, such as an edge function. */

import { checkOptions, checkText, checkWholeNumber, isDate, wrongType } from "../base/arguments.js";
import { ask } from "./engine.js";
import { pagesOf } from "./pages.js";
import type { Plan, PlanOptions } from "./types.js";

export { CheckpointRefused, LeaseLost, StoreError } from "../base/errors.js";
export { type Claim, claim, type Send } from "./claim.js";
export { init } from "./engine.js";
export { scan } from "./scan.js";
export type { Item, Page, Plan, PlanOptions, Problem, Take, Wait } from "./types.js";

const KNOWN: (keyof PlanOptions)[] = [
  "table",
  "rows",
  "worker",
  "memo",
  "now",
  "keys",
  "fleet",
  "held",
  "planner",
  "leaseDurationMs",
  "maxClockSkewMs",
  "maxLeases",
];

/**
 * Says which leases a worker should try to get, from one scan. It is synchronous and does no I/O.
 *
 * Rows carry no time, so one scan cannot show that a holder is dead: keep the plan's `memo` for the next.
 * A plan grants nothing. Only an applied write does.
 *
 * ```ts
 * const { takes, memo } = plan({ table: "billing", worker: "web-1", rows: await scan(store), memo: last });
 * ```
 *
 * @throws {TypeError | RangeError} If an option is wrong, or the scan is unreadable, incomplete or too large.
 */
export function plan(options: PlanOptions): Plan {
  const given = checkOptions("the options of plan", options, KNOWN);
  const { planner = "balanced" } = given;
  if (planner !== "balanced" && planner !== "kcl") throw wrongType("planner", planner, '"balanced" or "kcl"');
  const memo = given.memo ?? "";
  if (typeof memo !== "string") throw wrongType("memo", memo, "the memo string of an earlier plan, or nothing");
  const time = isDate(given.now) ? given.now.getTime() : (given.now ?? Date.now());

  const number = (name: string): number | undefined =>
    given[name] === undefined ? undefined : checkWholeNumber(name, given[name], "a whole number");
  const maxLeases = number("maxLeases");
  const settings = {
    table: checkText("table", given.table),
    worker: checkText("worker", given.worker),
    planner,
    keys: texts("keys", given.keys),
    fleet: texts("fleet", given.fleet) ?? [],
    held: texts("held", given.held),
    leaseDurationMs: number("leaseDurationMs"),
    maxClockSkewMs: number("maxClockSkewMs"),
    maxLeases: maxLeases && Math.min(maxLeases, 2 ** 32 - 1),
  } as const;
  const scan = pagesOf(given.rows);
  const now = checkWholeNumber("now", typeof time === "number" ? Math.floor(time) : time, "milliseconds, or a Date");
  return ask(settings, scan, now, memo);
}

function texts(name: string, list: unknown): string[] | undefined {
  if (list !== undefined && !Array.isArray(list)) throw wrongType(name, list, "an array of strings");
  return list && Array.from(list, (member) => checkText(`a member of ${name}`, member));
}
