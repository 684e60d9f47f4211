import { explain, isObject } from "../arguments.js";
import type { WorkerMachine } from "../engine/exports.js";
import { randomSeed } from "../engine/index.js";
import type { Action, Grant, Input, Progress, SaveError, Settings } from "../engine/messages.js";
import { CheckpointRefused, LeaseLost, StoreError, WindUp } from "../errors.js";
import { HoldCell } from "../host/cell.js";
import type { Reporter } from "../host/events.js";
import { Pump } from "../host/pump.js";
import { Requests } from "../host/requests.js";
import { now } from "../host/time.js";
import type { Store } from "../store/types.js";
import { createHold, type Hold } from "./hold.js";
import type { Feed } from "./monitor.js";
import { readKeys, type ShareOptions } from "./options.js";

/** Works on one key until `lease.signal` aborts. Returning releases the lease; throwing releases it with back-off. */
export type Handler = (lease: Hold) => unknown;

/** What stays the same when a worker is replaced after an engine failure. */
export interface Job {
  store: Store;
  settings: Settings;
  keys: ShareOptions["keys"];
  handler: Handler;
  reporter: Reporter;
  feed?: Feed | undefined;
  /** The keys whose handler has not returned, including those that an earlier worker started. */
  running: Set<string>;
}

export type Ending = { type: "stopped"; error: StoreError | undefined } | { type: "failed"; error: unknown };

interface Save {
  key: string;
  resolve(): void;
  reject(error: Error): void;
}

/** The host of one worker machine, from its first step to its stop or its engine's failure. */
export class Worker {
  readonly #job: Job;
  readonly #onEnd: (ending: Ending) => void;
  readonly #pump: Pump<Input, Action>;
  readonly #requests: Requests;
  readonly #holds = new Map<number, { key: string; cell: HoldCell }>();
  readonly #saves = new Map<number, Save>();
  readonly #listings = new Set<AbortController>();
  #lastCall = 0;
  #isClosed = false;
  /** What the application threw, while the core takes in its words and reports them. */
  #thrown: { error: unknown } | undefined;

  constructor(job: Job, onEnd: (ending: Ending) => void) {
    this.#job = job;
    this.#onEnd = onEnd;
    this.#requests = new Requests(job.store, (id, reply) => this.#pump.send({ replied: { id, reply } }));
    const seed = randomSeed();
    let machine: WorkerMachine;
    this.#pump = new Pump((core) => (machine = new core.Worker(job.settings, seed)), {
      act: (action) => this.#act(action),
      failed: (error) => this.#fail(error),
    });
    if (!job.feed) return;
    job.feed.source = (lagMs) => {
      const { monotonic, wall } = now();
      return this.#isClosed ? undefined : this.#pump.engine.call(() => machine.readings(monotonic, wall, lagMs));
    };
  }

  start(): void {
    this.#pump.send("tick");
  }

  stop(): void {
    this.#pump.send({ stop: { hurry: false } });
  }

  #act(action: Action): void {
    switch (action.type) {
      case "send":
        this.#requests.send(action.id, action.request);
        break;
      case "cancel":
        this.#requests.cancel(action.id);
        break;
      case "listKeys":
        void this.#list(action.id);
        break;
      case "start":
        this.#grant(action);
        break;
      case "extend":
        this.#holds.get(action.hold)?.cell.extend(action.until);
        break;
      case "windUp": {
        const { key = "", cell } = this.#holds.get(action.hold) ?? {};
        const message = this.#pump.engine.call((core) => core.describeWindUp(action.reason, key));
        cell?.windUp(new WindUp(action.reason, message));
        break;
      }
      case "end": {
        const hold = this.#holds.get(action.hold);
        this.#holds.delete(action.hold);
        hold?.cell.end(new LeaseLost(action.reason, action.message));
        break;
      }
      case "saved":
        this.#saved(action.call, action.error);
        break;
      case "report": {
        const wasThrown = action.event.kind === "handlerFailed" || action.event.kind === "listingFailed";
        this.#job.reporter.report(action, wasThrown ? this.#thrown : undefined);
        break;
      }
      case "stopped":
        this.#close();
        this.#onEnd({
          type: "stopped",
          error: action.error ? new StoreError(action.error.kind, action.error.message) : undefined,
        });
        break;
    }
  }

  #grant(grant: Grant): void {
    const { hold, key } = grant;
    const cell = new HoldCell(this.#pump.engine, grant.until, () => this.#pump.send({ lapsed: { hold } }));
    this.#holds.set(hold, { key, cell });
    const lease = createHold(grant, cell, (progress) => this.#save(grant, cell, progress));
    // After this step, so that a handler that computes for a while cannot hold up the rest of its actions.
    queueMicrotask(() => void this.#run(hold, lease));
  }

  async #run(hold: number, lease: Hold): Promise<void> {
    const { handler, running } = this.#job;
    const { key } = lease;
    let thrown: { error: unknown } | undefined;
    // A handler that starts after the abort would wait for it in vain.
    if (lease.held && !lease.signal.aborted && !running.has(key)) {
      running.add(key);
      try {
        await (async () => handler(lease))();
      } catch (error) {
        if (!(lease.signal.aborted && isAbort(error))) thrown = { error };
      }
      running.delete(key);
    }
    this.#send({ returned: { hold, error: thrown ? explain(thrown.error) : null } }, thrown);
  }

  #save({ hold, key }: Grant, cell: HoldCell, progress: Progress): Promise<void> {
    return new Promise((resolve, reject) => {
      if (cell.ended) return reject(cell.ended);
      const call = ++this.#lastCall;
      this.#saves.set(call, { key, resolve, reject });
      this.#pump.send({ save: { hold, call, progress } });
    });
  }

  #saved(call: number, error: SaveError | null): void {
    const save = this.#saves.get(call);
    this.#saves.delete(call);
    if (!error) save?.resolve();
    else save?.reject(error.lost ? new LeaseLost(error.lost, error.message) : new CheckpointRefused(error.message));
  }

  async #list(id: number): Promise<void> {
    const { keys } = this.#job;
    const controller = new AbortController();
    this.#listings.add(controller);
    try {
      const list = await Promise.resolve({ signal: controller.signal }).then(typeof keys === "function" ? keys : null);
      this.#send({ listed: { id, keys: readKeys("keys()", list) } }, undefined);
    } catch (error) {
      this.#send({ listingFailed: { id, message: explain(error) } }, { error });
    } finally {
      this.#listings.delete(controller);
    }
  }

  /** Called only from a microtask of its own, so the pump is idle and takes the input at once. */
  #send(input: Input, thrown: { error: unknown } | undefined): void {
    this.#thrown = thrown;
    this.#pump.send(input);
    this.#thrown = undefined;
  }

  #close(): void {
    this.#isClosed = true;
    this.#pump.close();
    this.#requests.cancelAll();
    for (const listing of this.#listings) listing.abort();
  }

  #fail(error: unknown): void {
    const holds = [...this.#holds.values()];
    this.#close();
    const ended = holds.map(({ key, cell }) => ({ key, cell, lost: lostWithEngine(key) }));
    for (const { cell, lost } of ended) cell.end(lost);
    for (const save of this.#saves.values()) save.reject(lostWithEngine(save.key));
    this.#holds.clear();
    this.#saves.clear();

    const { reporter } = this.#job;
    for (const { key, lost } of ended) {
      reporter.emit({ kind: "lost", key, reason: lost.reason, level: "warn", message: lost.message });
    }
    reporter.emit({ kind: "engineFailed", error, level: "warn", message: explain(error) });
    this.#onEnd({ type: "failed", error });
  }
}

/** Whether `error` only passes on a wind-up or a loss, as `fetch`, the AWS SDK and a hold's own methods do. */
function isAbort(error: unknown): boolean {
  const causes = [error, isObject(error) ? error.cause : undefined];
  return causes.some(
    (it) => it instanceof WindUp || it instanceof LeaseLost || (isObject(it) && it.name === "AbortError"),
  );
}

/** The one end that cannot be worded by the core, which may be beyond reach. */
function lostWithEngine(key: string): LeaseLost {
  return new LeaseLost("engineFailed", `the hold on ${JSON.stringify(key)} is over: the WASM engine failed`);
}
