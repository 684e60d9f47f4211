/** Showing what a timer will do. */

import { checkLimit, checkOptions, checkText } from "../base/arguments.js";
import { zoneOffsets } from "../base/zone.js";
import type * as core from "../engine/messages.js";
import { readTime, readWhen, type When } from "../wake/when.js";
import { engine } from "./engine.js";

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
  const [timer, name, fromMs] = [readWhen(engine(), when), checkText("key", key), readTime("from", from)];
  const most = checkLimit("count", count, "a whole number from 1 to 1000");
  for (let zone: [core.ZoneQuery, core.ZoneOffsets] | undefined; ; ) {
    const answer: core.NextTimes = engine().checkRange((core) => core.nextTimes(timer, name, fromMs, most, zone));
    if ("times" in answer) return answer.times.map((time) => new Date(time));
    zone = [answer.needs, zoneOffsets(answer.needs)];
  }
}
