/** All that an application can ask of a scheduler, but to run its keys. */

import { checkText, wrongType } from "../base/arguments.js";
import type { Transaction } from "../base/transactions.js";
import type { Why } from "../base/why.js";
import type { CallerOrder as Order, OrderResult } from "../engine/messages.js";
import { checkStore } from "../store/requests.js";
import type { Store } from "../store/types.js";
import { Caller } from "./caller.js";
import { mailer } from "./mail.js";
import { type KeyInfo, type SchedulerStatus, toKeyInfo, toStatus } from "./reports.js";
import { type CallerEngine, Rows } from "./rows.js";
import { readWhen, type When } from "./when.js";

/** One key, or up to 100,000. */
export type Keys = string | readonly string[] | ReadonlySet<string>;

/** A part of DynamoDB's `TransactWriteItems`, with typed attribute values. */
export interface WakeItem {
  /** Puts a row of its own, which a worker turns into the wake. */
  Put: { TableName: string; Item: Record<string, { S: string } | { N: string }> };
}

/**
 * Wakes and schedules a scheduler's keys. A key never runs twice at once, its wakes merge, and none is lost.
 *
 * A method rejects with a `TypeError` or `RangeError` if an argument is wrong, and has then stored nothing. It rejects
 * with a `StoreError` if the store has failed for five seconds. Calling it again is always safe. No method needs `this`.
 */
export interface Waker {
  /** Makes each key run soon, and creates one that does not exist. A wake during a run causes one more. */
  wake(keys: Keys): Promise<void>;
  /** The same in a PostgreSQL transaction: it counts only if that commits. It conflicts with nothing. A refusal makes the transaction fail. */
  wakeIn(client: Transaction, keys: Keys): Promise<void>;
  /** The same on DynamoDB: a part for your own `TransactWriteItems`. It conflicts with nothing. */
  wakeItem(key: string): Promise<WakeItem>;
  /** Sets or replaces each key's one timer. The same `when` again changes nothing, so call it at every start. */
  schedule(keys: Keys, when: When): Promise<void>;
  /** The same in a PostgreSQL transaction. */
  scheduleIn(client: Transaction, keys: Keys, when: When): Promise<void>;
  /** Drops each key's timer, and keeps its cursor. Like the next four, it resolves with how many of the keys exist. */
  unschedule(keys: Keys): Promise<number>;
  /** Winds each key's run up, waits for its end, and deletes the key. In its own handler use `run.remove()`. */
  remove(keys: Keys): Promise<number>;
  /** Winds each key's run up, and waits for its end. Its wakes and its timer are kept until it is resumed. */
  pause(keys: Keys): Promise<number>;
  /** Lets each key run now, if it is paused, given up or backing off. Its attempts start again. */
  resume(keys: Keys): Promise<number>;
  /** Winds the key's run up, replaces its cursor, and wakes it. `undefined` is no cursor. */
  rewind(key: string, cursor: string | undefined): Promise<number>;
  /** The key as it is now, if it exists. */
  get(key: string): Promise<KeyInfo | undefined>;
  /** Why the key has not run, and what to do. */
  why(key: string): Promise<Why>;
  /** Counts the keys that are not asleep, and says what is wrong. */
  status(): Promise<SchedulerStatus>;
}

/** Returns how to get what `create` makes for a store and a name. It is made once, so that calls share their requests. */
export function registry<T>(engine: CallerEngine, create: (rows: Rows) => T): (store: Store, name: string) => T {
  const known = new WeakMap<Store, Map<string, T>>();
  return (store, name) => {
    checkStore(store);
    checkText("the name", name);
    engine().checkRange((core) => core.checkSchedulerName(name));
    const ofStore = known.get(store) ?? new Map<string, T>();
    const found = ofStore.get(name) ?? create(new Rows(engine, store, name));
    known.set(store, ofStore.set(name, found));
    return found;
  };
}

function readKeys(keys: unknown): string[] {
  if (typeof keys === "string") return [checkText("the key", keys)];
  if (!Array.isArray(keys) && !(keys instanceof Set))
    throw wrongType("the key", keys, "a string, or an array of strings");
  return Array.from(keys, (key, index) => checkText(`keys[${index}]`, key));
}

export function waker(rows: Rows): Waker {
  const [caller, { scheduling }] = [new Caller(rows), rows];
  const timer = (when: When) => readWhen(rows.engine(), when);
  /** The core answers each kind of order with its own kind of result. */
  const ask = async <K extends string>(order: Order, _kind: K) =>
    (await caller.order(order)) as Extract<OrderResult, Record<K, unknown>>;
  const count = async (order: Order): Promise<number> => (await ask(order, "found")).found;
  const mail = mailer(rows);
  return {
    wake: async (keys) => void (await count({ wake: readKeys(keys) })),
    wakeIn: (client, keys) => mail(client, () => [readKeys(keys), undefined]),
    async wakeItem(key) {
      if (scheduling?.kind !== "dynamodb") throw new TypeError("only a scheduler on DynamoDB has items");
      const { row } = await ask({ wakeRow: checkText("the key", key) }, "row");
      return { Put: { TableName: scheduling.table, Item: JSON.parse(row) } };
    },
    schedule: async (keys, when) => void (await count({ schedule: { keys: readKeys(keys), when: timer(when) } })),
    scheduleIn: (client, keys, when) => mail(client, () => [readKeys(keys), timer(when)]),
    unschedule: async (keys) => count({ unschedule: readKeys(keys) }),
    remove: async (keys) => count({ remove: readKeys(keys) }),
    pause: async (keys) => count({ pause: readKeys(keys) }),
    resume: async (keys) => count({ resume: readKeys(keys) }),
    rewind: async (key, cursor) =>
      count({
        rewind: {
          key: checkText("the key", key),
          cursor: cursor === undefined ? null : checkText("the cursor", cursor),
        },
      }),
    async get(key) {
      const found = await ask({ get: checkText("the key", key) }, "key");
      return found.key ? toKeyInfo(found.key) : undefined;
    },
    why: async (key) => (await ask({ why: checkText("the key", key) }, "why")).why,
    status: async () => toStatus((await ask("status", "status")).status),
  };
}
