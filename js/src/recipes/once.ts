import { checkFunction, checkOptions, checkSignal, checkText, wrongType } from "../base/arguments.js";
import { throwIfAborted } from "../base/platform.js";
import { deferred } from "../base/time.js";
import { localZone, openZone } from "../base/zone.js";
import { engine } from "../engine/index.js";
import type { Period, TurnSettings } from "../engine/messages.js";
import type { Given } from "../engine/module.js";
import type { Store } from "../store/types.js";
import { Busy, WaitTimedOut } from "./errors.js";
import { Handle, type Won } from "./handle.js";
import { DURATIONS, type LockOptions, readWait } from "./options.js";
import { createRun, type Run } from "./run.js";
import { createTurn } from "./turn.js";

/** Which period a call is for, and how its lock is set up. Give `every`, `cron` or `period`. */
export interface OnceOptions extends LockOptions {
  /** The length of a period: milliseconds, or text such as `15m` or `1day`. Days begin at midnight, weeks on Monday. */
  readonly every?: number | string | undefined;
  /** Five fields, such as `0 9 * * MON-FRI`, or a name such as `@monthly`. A period lasts from one match until the next. */
  readonly cron?: string | undefined;
  /** How much later each period begins, in the same form. It may be negative. */
  readonly offset?: number | string | undefined;
  /**
   * The zone whose clocks `cron` and periods of over an hour follow, such as `Europe/London`. By default it is the one that the
   * name has had since its first run: that caller's own.
   */
  readonly timeZone?: string | undefined;
  /** Names the period, such as a month or a release. One that is done is never forgotten. */
  readonly period?: string | undefined;
  /**
   * How long to wait for a run that is under way, and to take over if that fails. By default a call does not wait for a
   * run of its own period, and does wait for another's. It rejects with `WaitTimedOut` if that outlasts the limit.
   */
  readonly timeoutMs?: number | undefined;
  /** Aborting it ends the wait, or aborts the run's signal. The period is then not done, and the call rejects. */
  readonly signal?: AbortSignal | undefined;
}

/** What came of a call: it `ran` the work, another call has `done` that, or another is `running` it for this period. */
export type OnceOutcome<T> =
  | { readonly status: "ran"; readonly period: string; readonly value: T }
  | { readonly status: "done" | "running"; readonly period: string };

const WHEN = ["every", "cron", "offset", "timeZone", "period"];
const KNOWN = [...WHEN, "timeoutMs", "signal", "worker", ...DURATIONS, "onConnection", "logger"];

function readSpan(name: string, span: unknown): number {
  const ms = typeof span === "string" ? engine().checkRange((core) => core.parseSpan(span), `${name}: `) : span;
  if (typeof ms === "number" && Number.isSafeInteger(ms) && (ms >= 0 || name === "offset")) return ms;
  throw wrongType(name, span, 'a whole number of milliseconds, or text such as "1day"');
}

function readPeriod({ every, cron, offset, period }: OnceOptions): Period {
  const isAlone = [every, cron, period].filter((it) => it !== undefined).length === 1;
  if (isAlone && every !== undefined) {
    return { fixed: { everyMs: readSpan("every", every), offsetMs: readSpan("offset", offset ?? 0) } };
  }
  if (isAlone && offset === undefined) {
    return cron === undefined ? { named: checkText("period", period) } : { cron: checkText("cron", cron) };
  }
  throw new TypeError('give either every, as in { every: "1day" }, or cron, or period, as in { period: "2026-03" }');
}

function readWhen(options: OnceOptions): Given<TurnSettings> {
  const period = readPeriod(options);
  if (options.timeZone === undefined) return { period, ...(!("named" in period) && { localTimeZone: localZone() }) };
  const timeZone = checkText("timeZone", options.timeZone);
  openZone(timeZone);
  return { period, timeZone };
}

/**
 * Of any number of callers on `store`, one runs `work` for a period. The period is done once `work` has returned.
 *
 * It rejects with what `work` threw, with the reason of `signal`, or with `LeaseLost` if `work` may have returned early
 * for a suspension or its success could not be stored. The next call then runs the work again.
 *
 * @example
 * await once(store, "nightly-report", { every: "1day" }, ({ period, signal }) => writeReport(period, { signal }));
 */
export async function once<T>(
  store: Store,
  name: string,
  options: OnceOptions,
  work: (run: Run) => T | PromiseLike<T>,
): Promise<OnceOutcome<T>> {
  checkOptions("the options", options, KNOWN);
  checkFunction("the work", work);
  const { every, cron, offset, timeZone, period: named, timeoutMs, signal, ...rest } = options;
  const handle = new Handle(store, name, "lock", rest, readWhen({ every, cron, offset, timeZone, period: named }));
  const waitMs = readWait({ timeoutMs }).timeoutMs;

  let period = "";
  const winning = deferred<Won>();
  const settled = handle.run({ waitMs }, checkSignal(signal), {
    won: (contender, grant) => winning.resolve({ contender, grant }),
    period: (name) => {
      period = name;
    },
  });
  const won = await Promise.race([winning.promise, settled]).catch((error) => {
    if (error instanceof WaitTimedOut && !(error instanceof Busy)) return "running" as const;
    throw error;
  });
  if (typeof won !== "object") return { status: won ?? "done", period };
  const { contender } = won;
  const interrupt = (): void => contender.interrupt(signal?.reason);
  signal?.addEventListener("abort", interrupt);
  try {
    throwIfAborted(signal);
    const { run, isUnaware } = createRun(createTurn(handle, won), period, rest.onConnection !== undefined);
    const value = await work(run);
    throwIfAborted(signal);
    await contender.succeed(isUnaware());
    return { status: "ran", period, value };
  } finally {
    signal?.removeEventListener("abort", interrupt);
    // Once the success is stored, a loss takes nothing back.
    await contender.stop();
  }
}
