import {
  checkFlag,
  checkFunction,
  checkLimit,
  checkLogger,
  checkOptions,
  checkSignal,
  checkText,
  checkWholeNumber,
  explain,
  isObject,
  wrongType,
} from "../base/arguments.js";
import type { Logger } from "../base/log.js";
import { hostName } from "../base/name.js";
import { engine } from "../engine/index.js";
import type * as core from "../engine/messages.js";
import type { Given } from "../engine/module.js";
import type { Store } from "../store/types.js";
import type { WorkerEvent } from "./events.js";
import { type KclOptions, readKclOptions } from "./kcl.js";
import { feedOf, type Monitor } from "./monitor.js";

/** A unit of work that waits for others, or has a weight. */
export interface Key {
  /** Its name. */
  readonly key: string;
  /** The keys that must finish first. Until its first checkpoint, it also waits for one that has no row. */
  readonly parents?: readonly string[] | undefined;
  /** How much work it is, compared with the others: 1 by default, and up to 1,000,000,000. It needs `heartbeats`. */
  readonly weight?: number | undefined;
}

/** Keys to share. Repeats count once. */
export type KeyList = readonly (string | Key)[] | ReadonlySet<string | Key>;

/** How a worker is set up. */
export interface ShareOptions {
  /**
   * A list, a function that is polled for one about twice per lease duration, or absent to share the rows
   * that exist. With a list, the worker stops by itself when every key is finished. A failed poll removes nothing,
   * and a poll's bad keys are reported and skipped.
   */
  readonly keys?: KeyList | ((options: { signal: AbortSignal }) => KeyList | PromiseLike<KeyList>) | undefined;
  /** A name for people to read; the host name by default. It need not be unique. */
  readonly worker?: string | undefined;
  /** How long a lease outlives its last renewal; 10,000 by default. Shorter means faster failover and more writes. */
  readonly leaseDurationMs?: number | undefined;
  /** The most leases that this worker holds; no limit by default. */
  readonly maxLeases?: number | undefined;
  /** Gives a key up after its handler has thrown this often in a row on this worker; no limit by default. */
  readonly maxAttempts?: number | undefined;
  /** Winds a handler up that has neither checkpointed nor called `alive()` for so long, and counts it as failed. There is no limit by default. */
  readonly progressTimeoutMs?: number | undefined;
  /**
   * How long the whole fleet leaves a key alone after its handler has thrown. It starts at `minMs`, and doubles with each
   * failure in a row up to `maxMs`. By default that is from 1 s to 1 minute, and in a scheduler to an hour.
   */
  readonly retry?: { readonly minMs?: number | undefined; readonly maxMs?: number | undefined } | undefined;
  /** Stops the worker at a handler's first error, and rejects with that. Use it in tests: by default errors are retried. */
  readonly stopOnError?: boolean | undefined;
  /** Stores the start of an error's text on its key's row, and not only its type and code. Errors can quote secrets. */
  readonly storeErrorText?: boolean | undefined;
  /** How long a handler gets to return once it is asked to; one lease duration by default. */
  readonly windUpTimeoutMs?: number | undefined;
  /** How long a stopping worker works on while peers come for its leases; 0.7 lease durations by default. */
  readonly leaveTimeoutMs?: number | undefined;
  /**
   * Renews one row for this worker, in a second table, and not each key's; `false` by default, except on PostgreSQL.
   * The store's bill then follows the number of workers. The lease duration is then at most an hour. Handlers see no difference.
   */
  readonly heartbeats?: boolean | undefined;
  /** How much this worker can carry, compared with its peers: 1 by default, and up to 1,000,000. It needs `heartbeats`. */
  readonly capacity?: number | undefined;
  /** Where others can reach this worker, in any form of up to 256 bytes, for lookups. It needs `heartbeats`. */
  readonly address?: string | undefined;
  /** How to behave beside KCL workers. By default the worker finds out by itself. */
  readonly kcl?: KclOptions | undefined;
  /** Aborting it stops the worker cleanly. */
  readonly signal?: AbortSignal | undefined;
  /** Aborting it stops the worker in a hurry: every handler winds up at once, without waiting for peers. */
  readonly hurrySignal?: AbortSignal | undefined;
  /** Gets every event. What it throws is logged, and the worker goes on. */
  readonly onEvent?: ((event: WorkerEvent) => unknown) | undefined;
  /** Gets the words of events. By default warnings go to `console.warn`. */
  readonly logger?: Logger | undefined;
  /** Comes to show and steer this worker. */
  readonly monitor?: Monitor | undefined;
}

const DURATIONS = ["leaseDurationMs", "windUpTimeoutMs", "leaveTimeoutMs"] as const;
/** The options of every worker, whether it has keys or streams. */
export const WORKER_OPTIONS = [
  "worker",
  "maxLeases",
  "stopOnError",
  "storeErrorText",
  ...DURATIONS,
  "heartbeats",
  "capacity",
  "address",
  "kcl",
  "signal",
  "hurrySignal",
  "onEvent",
  "logger",
  "monitor",
];

/** Checks every option, and returns those that the core takes. */
export function readOptions(given: unknown, store: Pick<Store, "heartbeatsByDefault">): Given<core.Settings> {
  const options = checkOptions("the options", given, [
    "keys",
    "maxAttempts",
    "retry",
    "progressTimeoutMs",
    ...WORKER_OPTIONS,
  ]);
  const { keys, worker = hostName(), onEvent, logger } = options;
  checkSignal(options.signal);
  checkSignal(options.hurrySignal, "hurrySignal");
  if (onEvent !== undefined) checkFunction("onEvent", onEvent);
  checkLogger(logger);
  if (options.monitor !== undefined && !feedOf(options.monitor)) {
    throw wrongType("monitor", options.monitor, "new Monitor()");
  }

  const settings: Given<core.Settings> = {};
  if (keys !== undefined) settings.keys = typeof keys === "function" ? "polled" : { fixed: readKeys("keys", keys) };
  if (worker !== undefined) settings.worker = checkText("worker", worker);
  if (checkFlag("heartbeats", options.heartbeats, store.heartbeatsByDefault === true)) settings.heartbeats = true;
  if (checkFlag("stopOnError", options.stopOnError, false)) settings.stopOnError = true;
  if (checkFlag("storeErrorText", options.storeErrorText, false)) settings.storeErrorText = true;
  if (options.kcl !== undefined) settings.kcl = readKclOptions(options.kcl);
  for (const name of ["maxLeases", "maxAttempts"] as const) {
    if (options[name] !== undefined) settings[name] = checkLimit(name, options[name]);
  }
  if (options.retry !== undefined) {
    const times = Object.entries(checkOptions("retry", options.retry, ["minMs", "maxMs"])).filter(
      ([, it]) => it !== undefined,
    );
    const read = ([name, it]: [string, unknown]) => [
      name,
      checkWholeNumber(`retry.${name}`, it, "a whole number of milliseconds"),
    ];
    settings.retry = Object.fromEntries(times.map(read));
  }
  if (options.address !== undefined) settings.address = checkText("address", options.address);
  if (options.capacity !== undefined) {
    settings.capacity = checkWholeNumber("capacity", options.capacity, "a whole number from 1 to 1000000");
  }
  for (const name of [...DURATIONS, "progressTimeoutMs"] as const) {
    const value = options[name];
    if (value !== undefined) settings[name] = checkWholeNumber(name, value, "a whole number of milliseconds");
  }

  // One at a time, so that the error can name the option as JavaScript spells it.
  for (const [name, value] of Object.entries(settings)) {
    engine().checkRange(
      (core) => core.checkSettings({ heartbeats: settings.heartbeats ?? false, [name]: value }),
      `${name}: `,
    );
  }
  return settings;
}

/** Copies a list of keys into the core's form. */
function readKeys(name: string, list: unknown): core.Key[] {
  return entriesOf(name, list).map((entry, index) => readKey(`${name}[${index}]`, entry));
}

/** The same for what a `keys` function gave. One bad entry must not stop the work on the others. */
export function readListing(list: unknown): { keys: core.Key[]; faults: string[] } {
  const [keys, errors]: [core.Key[], unknown[]] = [[], []];
  for (const [index, entry] of entriesOf("keys()", list).entries()) {
    try {
      keys.push(readKey(`keys()[${index}]`, entry));
    } catch (error) {
      errors.push(error);
    }
  }
  if (keys.length === 0 && errors.length > 0) throw errors[0];
  return { keys, faults: errors.map(explain) };
}

function entriesOf(name: string, list: unknown): unknown[] {
  if (!Array.isArray(list) && !(list instanceof Set)) throw wrongType(name, list, 'an array, such as ["a", "b"]');
  return Array.from(list);
}

function readKey(place: string, entry: unknown): core.Key {
  if (typeof entry === "string") return { key: checkText(place, entry), parents: [] };
  if (!isObject(entry)) throw wrongType(place, entry, "a string, or { key, parents }");
  const { key, parents = [], weight } = checkOptions(place, entry, ["key", "parents", "weight"]);
  if (!Array.isArray(parents)) throw wrongType(`${place}.parents`, parents, "an array of keys");
  return {
    key: checkText(`${place}.key`, key),
    parents: Array.from(parents, (parent, at) => checkText(`${place}.parents[${at}]`, parent)),
    ...(weight !== undefined && {
      weight: checkWholeNumber(`${place}.weight`, weight, "a whole number from 1 to 1000000000"),
    }),
  };
}
