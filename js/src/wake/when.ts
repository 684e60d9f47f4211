/** Timers, as an application writes them. */

import { checkOptions, checkText, checkWholeNumber, isDate, wrongType } from "../base/arguments.js";
import type { Engine } from "../engine/instance.js";
import type * as core from "../engine/messages.js";

/** When a key's timer fires. Occurrences that are missed merge into one run. */
export type When =
  | {
      /** Once. A time that has passed is due at once. */
      readonly at: Date;
    }
  | {
      /**
       * At once, and then at this interval of 1 s to 366 days: text such as `15m`, or milliseconds. Each key has its
       * own phase, so that keys spread out.
       */
      readonly every: string | number;
    }
  | {
      /** Five fields, such as `0 9 * * MON-FRI`, or a name such as `@daily`. */
      readonly cron: string;
      /** An IANA name, such as `Europe/Berlin`; UTC by default. */
      readonly timeZone?: string | undefined;
    };

export function readTime(name: string, value: unknown): number {
  if (!isDate(value)) throw wrongType(name, value, "a Date");
  const time = value.getTime();
  if (Number.isNaN(time))
    throw new RangeError(`${name} is an invalid Date; check the text or the number that it was made from`);
  return time;
}

export function readWhen(engine: Engine<core.WakeModule>, given: unknown): core.When {
  const { at, every, cron, timeZone } = checkOptions("the timer", given, ["at", "every", "cron", "timeZone"]);
  if ([at, every, cron].filter((it) => it !== undefined).length !== 1) {
    throw new TypeError("a key has one timer; give exactly one of at, every and cron");
  }
  if (cron !== undefined) {
    const zone = timeZone === undefined ? null : checkText("timeZone", timeZone);
    return { cron: { pattern: checkText("cron", cron), timeZone: zone } };
  }
  if (timeZone !== undefined)
    throw new TypeError("only cron has a timeZone; leave it out, or give a time of day with cron");
  if (at !== undefined) return { atMs: readTime("at", at) };
  if (typeof every === "string") return { everyMs: engine.checkRange((core) => core.parseInterval(every)) };
  return { everyMs: checkWholeNumber("every", every, 'text such as "15m", or a whole number of milliseconds') };
}

export function writeWhen(when: core.When): When {
  if ("atMs" in when) return { at: new Date(when.atMs) };
  return "everyMs" in when
    ? { every: when.everyMs }
    : { cron: when.cron.pattern, timeZone: when.cron.timeZone ?? undefined };
}
