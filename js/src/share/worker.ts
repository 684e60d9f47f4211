import { explain, kindOf } from "../base/arguments.js";
import { GaveUp, isAbort, LeaseLost, retryDelayOf, StoreError, WindUp } from "../base/errors.js";
import { Pacer } from "../base/pace.js";
import { deferred } from "../base/time.js";
import { Driver } from "../engine/driver.js";
import { engine } from "../engine/index.js";
import { type Engine, randomSeed } from "../engine/instance.js";
import type { Action, Grant, Input, Now, Settings, StreamAction, StreamInput } from "../engine/messages.js";
import type { Given, Machine } from "../engine/module.js";
import { carryOut, route } from "../store/requests.js";
import type { Store } from "../store/types.js";
import type { Reporter } from "./events.js";
import type { Feed, Questions } from "./feed.js";
import { Held } from "./held.js";
import type { Deadline } from "./validity.js";

/** The inputs that only a worker with streams takes. */
export type ReadingInput = Exclude<StreamInput, "tick" | { worker: Input }>;

/** What the application threw. */
export type Thrown = { error: unknown } | undefined;

/** Carries out the actions that differ between the kinds of worker. At a `start` the hold is there already. */
export type Application<I = ReadingInput, A = StreamAction> = (action: Action | A, worker: Worker<I, A>) => void;

/** A machine that has not stepped yet, and where it lives. */
export type Launched<I, A> = [engine: Engine<unknown>, machine: Questions & Machine<Input | I, Action | A>];

/** What stays the same when a worker is replaced after an engine failure. */
export interface Job<I = ReadingInput, A = StreamAction> {
  store: Store;
  workers: Store | undefined;
  settings: Given<Settings>;
  /** Whether a backlog can make all its work ready at once. */
  isCautious: boolean;
  launch(seed: bigint): Launched<I, A>;
  application: Application<I, A>;
  reporter: Reporter;
  feed: Feed | undefined;
  /** The keys whose handler has not returned, including those that an earlier worker started. */
  running: Map<string, Promise<Thrown>>;
}

/** The host of one worker machine, from its first step to its stop or its engine's failure. `I` and `A` are what its kind adds. */
export class Worker<I = ReadingInput, A = StreamAction> {
  readonly job: Job<I, A>;
  readonly driver: Driver<Input | I, Action | A>;
  /** Those that have not ended. */
  readonly holds = new Map<number, Held>();
  readonly pacer: Pacer;
  readonly #shared: Deadline = { until: { monotonic: 0, wall: 0 } };
  /** The holds that have a deadline of their own. */
  readonly #apart = new Set<number>();
  readonly #engine: Engine<unknown>;
  readonly #stopped = deferred<void>();
  readonly stopped = this.#stopped.promise;
  /** What `stopped` rejects with, if the worker is stopping because it cannot go on. */
  failure: unknown;
  /** What the application threw, while the core takes in its words and reports them. */
  thrown: Thrown;

  constructor(job: Job<I, A>) {
    const [instance, machine] = job.launch(randomSeed());
    this.#engine = instance;
    this.job = job;
    this.pacer = new Pacer(job.isCautious);
    this.driver = new Driver<Input | I, Action | A>(instance, machine, {
      // What is no `Action` falls through to the application.
      act: (action) => this.#act(action as Action),
      failed: (error) => this.#fail(error),
      isHolding: () => this.holds.size > 0,
      blocked: (ms) => this.pacer.wasBlocked(ms),
      patienceMs: (job.settings.leaseDurationMs ?? 10_000) / 20,
    });
    if (!job.feed) return;
    if (job.feed.isAttached)
      job.reporter.log(
        "warn",
        engine().call((core) => core.monitorReused()),
      );
    job.feed.attach({ engine: instance, machine, driver: this.driver });
  }

  /** Runs a handler in its turn, so that one that computes for a while holds up neither this step nor a renewal. */
  async runHandler(held: Held, handler: () => unknown): Promise<Thrown> {
    await held.resume();
    const [{ running }, { key }] = [this.job, held.lease];
    if (!held.isHeld()) return { error: held.signal.reason };
    if (running.has(key)) return { error: new Error("the handler from before the engine failed still runs") };
    const work = attempt(handler);
    running.set(key, work);
    const thrown = await work;
    running.delete(key);
    return thrown;
  }

  /** Runs the handler of a whole hold, and tells the machine how it has ended. */
  handle(held: Held, handler: () => unknown): void {
    // A handler that starts after the abort would wait for it in vain.
    void this.runHandler(held, () => held.aborted || handler()).then((thrown) =>
      this.sendOutcome("returned", held.id, thrown && held.aborted && isAbort(thrown.error) ? undefined : thrown),
    );
  }

  /** Called only from a microtask of its own, so the driver is idle and takes the input at once. */
  sendOutcome(type: "returned" | "handled", hold: number, thrown: Thrown): void {
    if (thrown) this.driver.send({ threw: { hold, kind: kindOf(thrown.error), ...retryDelayOf(thrown.error) } });
    const outcome = { hold, error: thrown ? explain(thrown.error) : null };
    this.thrown = thrown;
    this.driver.send(type === "returned" ? { returned: outcome } : ({ handled: outcome } as I));
    this.thrown = undefined;
  }

  #act(action: Action): void {
    switch (action.type) {
      case "send": {
        const { id } = action;
        const [store, request] = route(this.job.store, this.job.workers, action.request);
        this.driver.request(id, async (signal) => ({
          replied: { id, reply: await carryOut(store, request, signal, true) },
        }));
        break;
      }
      case "cancel":
        this.driver.cancel(action.id);
        break;
      case "start":
        this.grant(action);
        this.job.application(action, this);
        break;
      case "extend":
        this.#extend(action.hold, action.until);
        break;
      case "extendAll":
        this.#extendAll(action.until, new Set(action.except));
        break;
      case "windUp": {
        const held = this.holds.get(action.hold);
        const message = engine().call((core) => core.describeWindUp(action.reason, held?.lease.key ?? ""));
        held?.windUp(withoutStack(() => new WindUp(action.reason, message)));
        this.pacer.reconsider();
        break;
      }
      case "end": {
        const held = this.holds.get(action.hold);
        this.holds.delete(action.hold);
        this.#apart.delete(action.hold);
        held?.end(withoutStack(() => new LeaseLost(action.reason, action.message)));
        this.pacer.reconsider();
        break;
      }
      case "saved":
        this.driver.answer(action.call, action.error);
        break;
      case "linked":
        this.holds.get(action.hold)?.links.linked(action);
        break;
      case "report": {
        const wasThrown = action.event.kind === "handlerFailed" || action.event.kind === "listingFailed";
        this.job.reporter.report(action, wasThrown ? this.thrown : undefined);
        break;
      }
      case "gaveUp":
        this.failure ??= new GaveUp(action.keys, action.message);
        break;
      case "handlerFailed":
        this.failure ??= this.thrown?.error || new Error(action.message);
        break;
      case "stopped":
        this.driver.close();
        if (action.error) this.failure ??= new StoreError(action.error.kind, action.error.message);
        if (this.failure) this.#stopped.reject(this.failure);
        else this.#stopped.resolve();
        break;
      default:
        this.job.application(action, this);
    }
  }

  #extend(hold: number, until: Now): void {
    const held = this.holds.get(hold);
    held?.extend(until);
    if (held) this.#apart.add(hold);
  }

  #extendAll(until: Now, except: Set<number>): void {
    for (const hold of except) if (!this.#apart.has(hold)) this.#extend(hold, this.#shared.until);
    this.#shared.until = until;
    for (const hold of this.#apart) {
      if (!except.has(hold) && this.#apart.delete(hold)) this.holds.get(hold)?.follow(this.#shared);
    }
  }

  grant(grant: Grant): Held {
    const held = new Held(grant, this.#engine, this);
    this.#apart.add(held.id);
    this.holds.set(held.id, held);
    return held;
  }

  #fail(error: unknown): void {
    const ended = [...this.holds.values()].map((held) => ({ held, lost: held.lostWithEngine() }));
    this.holds.clear();
    for (const { held, lost } of ended) held.end(lost);
    const { reporter } = this.job;
    for (const { held, lost } of ended) {
      reporter.emit({ kind: "lost", key: held.lease.key, reason: lost.reason, level: "warn", message: lost.message });
    }
    reporter.emit({ kind: "engineFailed", error, level: "warn", message: explain(error) });
    this.#stopped.reject(error);
  }
}

/** Lets a machine that has a worker inside take that one's inputs as they are. `own` names its other inputs. */
export function aroundWorker<I, A>(
  machine: Questions & Machine<I | { worker: Input }, A>,
  own: readonly string[],
): Questions & Machine<Input | I | "tick", A> {
  const { step } = machine;
  const isOwn = (input: Input | I): input is I | "tick" =>
    typeof input === "string" || own.some((name) => name in (input as object));
  return Object.assign(machine, {
    step: (monotonic: number, wall: number, input: Input | I) =>
      step(monotonic, wall, isOwn(input) ? input : { worker: input as Input }),
  });
}

async function attempt(handler: () => unknown): Promise<Thrown> {
  try {
    await handler();
    return undefined;
  } catch (error) {
    return { error };
  }
}

/** Every hold ends with an error, whose stack would cost a tenth of a short run and show only the driver. */
function withoutStack<E extends Error>(create: () => E): E {
  const limit: unknown = Reflect.get(Error, "stackTraceLimit");
  Reflect.set(Error, "stackTraceLimit", 0);
  const error = create();
  Reflect.set(Error, "stackTraceLimit", limit);
  return error;
}
