/** Running a scheduler's keys, on the host that every worker has. */

import { checkFunction, checkLimit, checkOptions, checkWholeNumber } from "../base/arguments.js";
import { now } from "../base/time.js";
import type { Input, SchedulerAction, SchedulerInput, SchedulerSettings } from "../engine/messages.js";
import type { Given } from "../engine/module.js";
import { readOptions, type ShareOptions } from "../share/options.js";
import { keepRunning } from "../share/run.js";
import { type Application, aroundWorker, type Launched, type Worker } from "../share/worker.js";
import type { Rows } from "../wake/rows.js";
import { engine } from "./engine.js";
import { createRun, type Run } from "./run.js";

const SHARED = [
  "worker",
  "leaseDurationMs",
  "retry",
  "stopOnError",
  "storeErrorText",
  "windUpTimeoutMs",
  "signal",
  "hurrySignal",
  "onEvent",
  "logger",
  "monitor",
] as const;

/** How a scheduler's worker is set up. */
export interface RunOptions extends Pick<ShareOptions, (typeof SHARED)[number]> {
  /** The most runs at a time: 10 by default, and up to 10,000. */
  readonly concurrency?: number | undefined;
  /** Gives a key up after so many runs in a row have failed or crashed, on any worker; no limit by default. */
  readonly maxAttempts?: number | undefined;
  /** Winds a run up after so long, and counts it as failed; no limit by default. */
  readonly timeoutMs?: number | undefined;
  /** How long a stopping worker lets its runs go on before it winds them up; 0.7 lease durations by default. */
  readonly leaveTimeoutMs?: number | undefined;
}

/** The same, for working off what is due. */
export interface RunDueOptions extends RunOptions {
  /** The call returns within this time; 60,000 by default. To take over a run that was cut off, it needs two lease durations. */
  readonly forMs?: number | undefined;
}

/** How a worker's runs have ended. */
export interface Tally {
  /** Their handlers returned, and the store has that. */
  readonly completed: number;
  /** Their handlers threw or timed out. */
  readonly failed: number;
  /** They were wound up or lost, and their keys are still due. */
  readonly interrupted: number;
}

/** Works on one key. Returning completes the run, unless its signal has aborted. Throwing tries it again later. */
export type RunHandler = (run: Run) => unknown;

type OwnInput = Exclude<SchedulerInput, "tick" | { worker: Input }>;

function readSettings(given: unknown, isLimited: boolean): Given<SchedulerSettings> {
  const known = [
    ...SHARED,
    "concurrency",
    "maxAttempts",
    "timeoutMs",
    "leaveTimeoutMs",
    ...(isLimited ? ["forMs"] : []),
  ];
  const { concurrency, timeoutMs, forMs, ...shared } = checkOptions("the options", given, known);
  const settings: Given<SchedulerSettings> = { worker: readOptions(shared, {}) };
  if (concurrency !== undefined)
    settings.concurrency = checkLimit("concurrency", concurrency, "a whole number of at least 1");
  for (const [name, value] of [
    ["timeoutMs", timeoutMs],
    ["forMs", forMs],
  ] as const) {
    if (value !== undefined) settings[name] = checkWholeNumber(name, value, "a whole number of milliseconds");
  }
  engine().checkRange((core) => core.checkSchedulerSettings(settings));
  return settings;
}

/** One that `isLimited` stops when nothing is due. */
export async function work(
  rows: Rows,
  options: RunDueOptions,
  handler: RunHandler,
  isLimited: boolean,
): Promise<Tally> {
  const settings = readSettings(options, isLimited);
  checkFunction("the handler", handler);
  const [defaultMs, leastMs] = engine().call((core) => core.schedulerTimes());
  const patienceMs = engine().call((core) => core.schedulerPatienceMs());
  const [began, limitMs] = [now().monotonic, settings.forMs ?? defaultMs];
  const isQuiet = !options.onEvent && !options.logger?.info;
  let [tally, current]: [Tally, Worker<OwnInput, SchedulerAction> | undefined] = [
    { completed: 0, failed: 0, interrupted: 0 },
    undefined,
  ];

  const launch = (seed: bigint): Launched<OwnInput, SchedulerAction> => {
    const forMs = isLimited ? Math.max(leastMs, limitMs - (now().monotonic - began)) : null;
    const [instance, all] = [engine(), { ...settings, store: rows.kind, forMs, isQuiet }];
    const machine = instance.call((core) => core.start("schedulerWorker", all, seed));
    return [instance, aroundWorker<OwnInput, SchedulerAction>(machine, ["answered", "runAgainAt", "remove"])];
  };
  const application: Application<OwnInput, SchedulerAction> = (action, worker) => {
    current = worker;
    if (action.type === "call") rows.call(worker.driver, action.id, action.call, true);
    if (action.type === "run") start(action, worker, rows, handler);
    if (action.type === "tally") tally = action.tally;
  };
  const unlisten = rows.listen(() => current?.driver.send("nudged"));
  const plan = {
    store: rows.store,
    workers: undefined,
    settings: settings.worker ?? {},
    isCautious: false,
    launch,
    application,
  };
  await keepRunning(plan, options, isLimited ? Math.min(limitMs, patienceMs) : undefined).finally(unlisten);
  return tally;
}

function start(
  { grant, attempt, scheduledForMs }: SchedulerAction & { type: "run" },
  worker: Worker<OwnInput, SchedulerAction>,
  rows: Rows,
  handler: RunHandler,
): void {
  const [{ hold }, held] = [grant, worker.grant(grant)];
  held.links.scheduler = rows.name;
  const run = createRun(held.lease, attempt, scheduledForMs, {
    runAgainAt: (timeMs) => worker.driver.send({ runAgainAt: { hold, timeMs } }),
    remove: () => worker.driver.send({ remove: { hold } }),
  });
  worker.handle(held, () => handler(run));
}
