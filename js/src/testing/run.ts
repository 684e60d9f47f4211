/** A scheduler's run that a test controls. */

import { checkOptions, checkText, checkWholeNumber } from "../base/arguments.js";
import { kit } from "../engine/testing.js";
import { createRun, type Run } from "../scheduler/run.js";
import { readTime } from "../wake/when.js";
import { control, type TestControls, type TestHoldOptions } from "./hold.js";

/** What `testRun` makes. */
export interface TestRun extends Run, TestControls {
  /** The last time that the handler has given to `runAgainAt`. */
  runsAgainAt(): Date | undefined;
  /** Whether the handler has called `remove`. */
  isRemoved(): boolean;
}

/** What sort of run a test's is. */
export interface TestRunOptions extends TestHoldOptions {
  /** 1 by default. */
  readonly attempt?: number | undefined;
  /** Now by default. */
  readonly scheduledFor?: Date | undefined;
}

/**
 * A run to give to a scheduler's handler.
 *
 * @example
 * const run = testRun({ key: "acct-7", attempt: 3 });
 * await handler(run);
 * assert.ok(run.isRemoved());
 */
export function testRun(options: TestRunOptions = {}): TestRun {
  const given = checkOptions("the options", options, ["key", "cursor", "attempt", "scheduledFor"]);
  const { key = "test", cursor, attempt = 1, scheduledFor = new Date() } = given;
  const [name, start] = [checkText("key", key), cursor === undefined ? null : checkText("cursor", cursor)];
  const [hold, controls] = control(kit().checkRange((core) => core.start("testRun", [name, start])));
  let [againAt, isRemoved]: [Date | undefined, boolean] = [undefined, false];
  const run = createRun(
    hold,
    checkWholeNumber("attempt", attempt, "1 or more"),
    readTime("scheduledFor", scheduledFor),
    {
      runAgainAt: (timeMs) => {
        againAt = new Date(timeMs);
      },
      remove: () => {
        isRemoved = true;
      },
    },
  );
  return Object.assign(run, controls, { runsAgainAt: () => againAt, isRemoved: () => isRemoved });
}
