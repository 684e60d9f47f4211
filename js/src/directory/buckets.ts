import { checkText, checkWholeNumber } from "../base/arguments.js";
import type { Buckets } from "../base/buckets.js";
import { engine } from "../engine/index.js";

/**
 * Gives `count` keys, and maps any text to one of them, such as the id of a user or a device. The store keeps the count,
 * and refuses a worker with another.
 *
 * @example
 * const users = buckets(256);
 * share(store, { keys: users.keys, monitor }, handler);
 * monitor.holderOf(users.keyOf("user-90210"));
 */
export function buckets(count: number): Buckets {
  checkWholeNumber("the number of buckets", count, "a whole number from 1 to 100000");
  return {
    keys: Object.freeze(engine().checkRange((core) => core.bucketKeys(count))),
    keyOf: (text) => {
      checkText("the text", text);
      return engine().call((core) => core.bucketOf(count, text));
    },
  };
}
