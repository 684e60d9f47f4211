import {
  checkFunction,
  checkLogger,
  checkOptions,
  checkSignal,
  checkText,
  checkWholeNumber,
  isObject,
  wrongType,
} from "../base/arguments.js";
import type { Logger } from "../base/log.js";
import { hostName } from "../base/name.js";
import { engine } from "../engine/index.js";
import type { TurnSettings } from "../engine/messages.js";
import type { Given } from "../engine/module.js";

/** How a contender stands with its back end. Later versions may add states. */
export type ConnectionState =
  /** Contact is in doubt. A holder must stop working. */
  | "suspended"
  /** Contact is back. A turn is held again, with the same token. */
  | "reconnected"
  /** The turn is over, and was not released. */
  | "lost";

/** How a lock is set up. D is the lease duration. */
export interface LockOptions {
  /** A name for people to read; the host name by default. Each turn adds a nonce, so it need not be unique. */
  readonly worker?: string | undefined;
  /** How long a turn outlives its last renewal; 10,000 by default. etcd and ZooKeeper may grant another. */
  readonly leaseDurationMs?: number | undefined;
  /** The time from one renewal to the next; D/3 by default, and at most D/2. */
  readonly renewIntervalMs?: number | undefined;
  /** The pause after a failed request. By default it grows from D/100 to D/10. */
  readonly retryDelayMs?: number | undefined;
  /** How long a holder waits for an answer; by default D/5, and D/3 after a failure. */
  readonly renewTimeoutMs?: number | undefined;
  /** How long anyone else waits for an answer; by default D/3, and at least 2,000. */
  readonly requestTimeoutMs?: number | undefined;
  /** How long an observer waits for an answer, and a waiter for a watch; the request timeout by default. */
  readonly observeTimeoutMs?: number | undefined;
  /**
   * On a store: how far any machine's wall clock can be from the true time. With it, one read proves a holder dead.
   * A bound that does not hold can let two turns overlap.
   */
  readonly maxClockSkewMs?: number | undefined;
  /** Is told when the connection is suspended or back, and when a turn is lost. What it throws is logged. */
  readonly onConnection?: ((state: ConnectionState) => unknown) | undefined;
  /** Gets warnings. By default they go to `console.warn`. */
  readonly logger?: Logger | undefined;
}

/** How a candidate is set up. */
export interface ElectionOptions extends LockOptions {
  /** What observers see while this candidate leads; its name and a nonce by default. */
  readonly value?: string | undefined;
  /** Addresses by service. They are registered whenever this candidate leads, and no observer sees it lead without. */
  readonly services?: Readonly<Record<string, string>> | undefined;
}

/** The limits of one wait. */
export interface WaitOptions {
  /** After this long the wait rejects with `WaitTimedOut`; never by default. 0 is a try. */
  readonly timeoutMs?: number | undefined;
  /** Aborting it ends the wait, which rejects with its reason. It has no effect on a turn that has begun. */
  readonly signal?: AbortSignal | undefined;
}

export const DURATIONS = [
  "leaseDurationMs",
  "renewIntervalMs",
  "retryDelayMs",
  "renewTimeoutMs",
  "requestTimeoutMs",
  "observeTimeoutMs",
  "maxClockSkewMs",
] as const;
const MILLISECONDS = "a whole number of milliseconds";

/** Checks every option, and adds those that the core takes to `settings`. */
export function readOptions(settings: Given<TurnSettings>, given: unknown): Given<TurnSettings> {
  const texts = settings.role === "lock" ? ["worker"] : ["worker", "value", "services"];
  const options = checkOptions("the options", given, [...texts, ...DURATIONS, "onConnection", "logger"]);
  const { worker = hostName(), value, onConnection, logger } = options;
  if (onConnection !== undefined) checkFunction("onConnection", onConnection);
  checkLogger(logger);
  if (worker !== undefined) settings.worker = checkText("worker", worker);
  if (value !== undefined) settings.value = checkText("value", value);
  if (options.services !== undefined) {
    const { services } = options;
    if (!isObject(services) || Symbol.iterator in services)
      throw wrongType("services", services, '{ api: "HOST:PORT" }');
    settings.services = Object.entries(services).map(([name, at]) => [name, checkText(`services.${name}`, at)]);
  }
  for (const name of DURATIONS) {
    if (options[name] !== undefined) settings[name] = checkWholeNumber(name, options[name], MILLISECONDS);
  }
  engine().checkRange((core) => core.checkContender(settings));
  return settings;
}

export function readWait(given: unknown, known: readonly (keyof WaitOptions)[] = ["timeoutMs", "signal"]): WaitOptions {
  const { timeoutMs, signal } = checkOptions("the options", given, known);
  return {
    timeoutMs: timeoutMs === undefined ? undefined : checkWholeNumber("timeoutMs", timeoutMs, MILLISECONDS),
    signal: checkSignal(signal),
  };
}
