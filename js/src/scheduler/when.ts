/** Timers, as an application writes them. */

import { checkOptions, checkText, checkWholeNumber, wrongType } from "../base/arguments.js";
import { zoneOffsets } from "../base/zone.js";
import type * as core from "../engine/messages.js";
import { engine } from "./engine.js";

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

/** Unlike `instanceof`, this knows a date from another realm, or from before the clock was faked. */
export function readTime(name: string, value: unknown): number {
  if (Object.prototype.toString.call(value) !== "[object Date]") throw wrongType(name, value, "a Date");
  const time = (value as Date).getTime();
  if (Number.isNaN(time))
    throw new RangeError(`${name} is an invalid Date; check the text or the number that it was made from`);
  return time;
}

export function readWhen(given: unknown): core.When {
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
  if (typeof every === "string") return { everyMs: engine().checkRange((core) => core.parseInterval(every)) };
  return { everyMs: checkWholeNumber("every", every, 'text such as "15m", or a whole number of milliseconds') };
}

export function writeWhen(when: core.When): When {
  if ("atMs" in when) return { at: new Date(when.atMs) };
  return "everyMs" in when
    ? { every: when.everyMs }
    : { cron: when.cron.pattern, timeZone: when.cron.timeZone ?? undefined };
}

/** Which of a timer's times are wanted. */
export interface NextTimesOptions {
  /** When the timer is set; now by default. */
  readonly from?: Date | undefined;
  /** How many, up to 1,000; 5 by default. */
  readonly count?: number | undefined;
  /** The key, which gives `every` its phase. */
  readonly key?: string | undefined;
}

/**
 * The times at which a timer would fire. It throws what `schedule` would reject with.
 *
 * @example
 * nextTimes({ cron: "0 9 * * MON-FRI", timeZone: "Europe/Berlin" }, { count: 3 });
 */
export function nextTimes(when: When, options: NextTimesOptions = {}): Date[] {
  const { from = new Date(), count = 5, key = "" } = checkOptions("the options", options, ["from", "count", "key"]);
  const [timer, name, fromMs] = [readWhen(when), checkText("key", key), readTime("from", from)];
  const most = Math.min(checkWholeNumber("count", count, "a whole number from 1 to 1000"), 2 ** 32 - 1);
  for (let zone: [core.ZoneQuery, core.ZoneOffsets] | undefined; ; ) {
    const answer: core.NextTimes = engine().checkRange((core) => core.nextTimes(timer, name, fromMs, most, zone));
    if ("times" in answer) return answer.times.map((time) => new Date(time));
    zone = [answer.needs, zoneOffsets(answer.needs)];
  }
}
