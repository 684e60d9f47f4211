/** Keeping a worker running, whether it has keys, streams or a scheduler. */

import { openingLogger } from "../base/log.js";
import { sleep, unlessAborted } from "../base/time.js";
import { engine } from "../engine/index.js";
import { EngineFailure } from "../engine/instance.js";
import type { Settings, StreamAction, StreamSettings } from "../engine/messages.js";
import type { Given } from "../engine/module.js";
import { patient } from "../store/away.js";
import { withOpenStore, workerRowsOf } from "../store/requests.js";
import type { Store } from "../store/types.js";
import { Reporter } from "./events.js";
import { feedOf } from "./monitor.js";
import type { ShareOptions } from "./options.js";
import { type Application, aroundWorker, type Job, type Launched, type ReadingInput, Worker } from "./worker.js";

export async function run(
  store: Store,
  settings: Given<Settings>,
  options: ShareOptions,
  application: Application,
  streams?: Given<StreamSettings>,
): Promise<void> {
  store.checkScope?.();
  const workers = settings.heartbeats ? workerRowsOf(store) : undefined;
  if (settings.heartbeats && !workers) throw new TypeError(engine().call((core) => core.noWorkerRows("workerRows")));
  const launch = (seed: bigint): Launched<ReadingInput, StreamAction> => {
    const instance = engine();
    if (!streams) return [instance, instance.call((core) => core.start("worker", settings, seed)) as never];
    const machine = instance.call((core) => core.start("stream", { ...streams, worker: settings }, seed));
    return [instance, aroundWorker<ReadingInput, StreamAction>(machine, ["responded", "handled"])];
  };
  await keepRunning({ store, workers, settings, isCautious: streams !== undefined, launch, application }, options);
}

/** Opens the stores, which it waits for or else tries for `openingMs`, and runs the worker until it stops. */
export async function keepRunning<I, A>(
  plan: Omit<Job<I, A>, "reporter" | "feed" | "running">,
  { signal, hurrySignal, onEvent, logger, monitor }: ShareOptions,
  openingMs?: number,
): Promise<void> {
  const job: Job<I, A> = {
    ...plan,
    reporter: new Reporter(onEvent, logger),
    feed: feedOf(monitor),
    running: new Map(),
  };
  const { store, workers, settings } = job;
  const restart = engine().call((core) => core.checkSettings(settings));
  const stop = new AbortController();
  const done = new AbortController();
  let worker: Worker<I, A> | undefined;
  for (const source of [hurrySignal, signal]) {
    const leave = (): void => {
      stop.abort();
      worker?.driver.send({ stop: { hurry: source === hurrySignal } });
    };
    if (source?.aborted) leave();
    source?.addEventListener("abort", leave, { signal: done.signal });
  }

  /** Replaces the worker whenever its engine fails. */
  async function work(): Promise<void> {
    while (!stop.signal.aborted) {
      try {
        worker = new Worker(job);
        worker.driver.send("tick");
        job.feed?.repeatOrders();
        return await worker.stopped;
      } catch (error) {
        if (!(error instanceof EngineFailure)) throw error;
      }
      const timeout = sleep(restart.windUpTimeoutMs, done.signal).catch(() => {});
      await unlessAborted(Promise.race([Promise.all(job.running.values()), timeout]), hurrySignal).catch(() => {});
      await sleep(restart.pauseMs, stop.signal);
    }
  }

  try {
    const opening = { logger: openingLogger(logger) };
    const withWorkers = workers ? () => withOpenStore(patient(engine, workers), stop.signal, work, opening) : work;
    await withOpenStore(patient(engine, store, openingMs), stop.signal, withWorkers, opening);
  } catch (error) {
    if (!stop.signal.aborted || error !== stop.signal.reason) throw error;
  } finally {
    done.abort();
  }
}
