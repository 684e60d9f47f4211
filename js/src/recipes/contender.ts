import { explain } from "../base/arguments.js";
import { LeaseLost, StoreError } from "../base/errors.js";
import { deferred, timeUntil } from "../base/time.js";
import { zoneOffsets } from "../base/zone.js";
import { Driver } from "../engine/driver.js";
import { engine } from "../engine/index.js";
import { randomSeed } from "../engine/instance.js";
import type {
  TurnAction as Action,
  Deadlines,
  Leader as Finding,
  TurnInput as Input,
  TurnOutcome as Outcome,
  TurnReply as Reply,
  TurnSettings,
  ZoneQuery,
  ZookeeperCall,
} from "../engine/messages.js";
import type { Given } from "../engine/module.js";
import type { Connection } from "./backend.js";
import { Busy, PublishRefused, Suspended, WaitTimedOut } from "./errors.js";
import type { ConnectionState } from "./options.js";

export type Grant = Action & { type: "won" };

/** Who hears from a contender. None of these may throw. */
export interface Listeners {
  won?(contender: Contender, grant: Grant): void;
  observed?(leader: Finding | null): void;
  period?(name: string): void;
  connection(state: ConnectionState): void;
  warn(message: string): void;
  memo(memo: string): void;
}

/** The host of one contender machine, on any back end, and the state of its turn. */
export class Contender {
  readonly #name: string;
  readonly #connection: Connection;
  readonly #listeners: Listeners;
  readonly #driver: Driver<Input, Action>;
  readonly #ended = deferred<LeaseLost>();
  readonly #settled = deferred<Error | undefined>();
  readonly #finished = deferred<void>();
  #controller = new AbortController();
  #window: Deadlines | undefined;
  #lastCall: ZookeeperCall | undefined;
  #suspended = false;
  #stopped = false;
  /** Whether the application has asked the work to stop, which no reconnection undoes. */
  #isInterrupted = false;
  #end: LeaseLost | undefined;
  #onEnd: ((end: LeaseLost) => void) | undefined;

  /** Resolves with why the turn is over. */
  readonly ended = this.#ended.promise;
  /** Resolves with what went wrong, if anything, when the caller may go on. */
  readonly settled = this.#settled.promise;
  /** Resolves when nothing more will be sent. */
  readonly finished = this.#finished.promise;

  constructor(settings: Given<TurnSettings>, connection: Connection, listeners: Listeners) {
    this.#name = JSON.stringify(settings.name);
    this.#connection = connection;
    this.#listeners = listeners;
    const seed = randomSeed();
    const instance = engine();
    this.#driver = new Driver(
      instance,
      instance.call((core) => core.start("contender", settings, seed)),
      {
        act: (action) => this.#act(action),
        failed: (error) => this.#fail(error),
        done: () => this.#finish(),
        isHolding: () => this.#window !== undefined && !this.#end,
      },
    );
    this.#driver.send("tick");
  }

  get signal(): AbortSignal {
    return this.#controller.signal;
  }

  get stopped(): boolean {
    return this.#stopped;
  }

  /** Reads the clocks each time, because a stalled event loop delivers the suspension late. */
  get held(): boolean {
    if (!this.#window || this.#suspended || this.#stopped || this.#end) return false;
    return timeUntil(this.#window.until) > 0;
  }

  get remaining(): number {
    return this.#window && !this.#end ? timeUntil(this.#window.endsAt) : 0;
  }

  get deadline(): number {
    return this.#window?.endsAt.monotonic ?? 0;
  }

  /** Replaces the callback for the end of the turn. If that has come, it runs now. */
  onEnd(callback: (end: LeaseLost) => void): void {
    this.#onEnd = callback;
    if (this.#end) callback(this.#end);
  }

  /** Asks the work to stop, while the turn goes on. */
  interrupt(reason: unknown): void {
    this.#isInterrupted = true;
    this.#controller.abort(reason);
  }

  /** Resolves with what went wrong, if anything. */
  stop(): Promise<Error | undefined> {
    this.#stopped = true;
    this.#driver.send("stop");
    return this.settled;
  }

  async publish(service: string | null, text: string): Promise<void> {
    if (this.#end) throw this.#end;
    return this.#store((call) => ({ publish: { call, service, text } }));
  }

  /** Stores that the work for the period is done. */
  succeed(unaware: boolean): Promise<void> {
    return this.#store((call) => ({ succeeded: { call, unaware } }));
  }

  async #store(input: (call: number) => Input): Promise<void> {
    const error = await this.#driver.ask(input);
    if (error === undefined) throw this.#end;
    if (error) throw error.lost ? new LeaseLost(error.lost, error.message) : new PublishRefused(error.message);
  }

  #act(action: Action): void {
    switch (action.type) {
      case "send":
        this.#send(action);
        break;
      case "cancel":
        this.#driver.cancel(action.id);
        break;
      case "period":
        this.#listeners.period?.(action.name);
        break;
      case "won":
        this.#window = action.window;
        this.#listeners.won?.(this, action);
        break;
      case "extend":
        this.#window = action.window;
        break;
      case "connection":
        this.#suspended = action.state !== "reconnected";
        if (this.#suspended)
          this.#controller.abort(new Suspended(`contact for ${this.#name} is in doubt; stop working`));
        else if (!this.#isInterrupted) this.#controller = new AbortController();
        this.#listeners.connection(action.state);
        break;
      case "end":
        this.#endTurn(new LeaseLost(action.reason, action.message));
        break;
      case "published":
        this.#driver.answer(action.call, action.error);
        break;
      case "observed":
        this.#listeners.observed?.(action.leader);
        break;
      case "warn":
        this.#listeners.warn(action.message);
        break;
      case "settled":
        this.#listeners.memo(action.memo);
        this.#settled.resolve(errorOf(action.outcome));
        break;
    }
  }

  #send({ id, request }: Action & { type: "send" }): void {
    if ("zone" in request) {
      this.#driver.send({ replied: { id, reply: lookUp(request.zone) } });
      return;
    }
    const isWatch =
      "http" in request
        ? request.http.stream
        : "listen" in request || ("zookeeper" in request && request.zookeeper.watch);
    if ("zookeeper" in request) this.#lastCall = request.zookeeper;
    this.#driver.listen(id, (answer) =>
      this.#connection(request, (reply) => answer({ replied: { id, reply } }, !isWatch)),
    );
  }

  #endTurn(end: LeaseLost): void {
    this.#end = end;
    this.interrupt(end);
    this.#ended.resolve(end);
    this.#onEnd?.(end);
  }

  #fail(error: unknown): void {
    if (this.#window && !this.#end) {
      this.#endTurn(new LeaseLost("engineFailed", `the hold on ${this.#name} is over: ${explain(error)}`));
      this.#listeners.connection("lost");
    }
    // A session lives on without its contender, and so would its node.
    if (this.#lastCall) this.#connection({ zookeeper: { ...this.#lastCall, operation: "close" } }, () => {});
    const failure = this.#end ?? new StoreError("unavailable", explain(error), { cause: error });
    this.#settled.resolve(this.#end?.reason === "released" ? undefined : failure);
    this.#finish();
  }

  #finish(): void {
    this.#driver.close();
    this.#finished.resolve();
  }
}

function lookUp(query: ZoneQuery): Reply {
  try {
    return { zone: zoneOffsets(query) };
  } catch (error) {
    return { failed: { kind: "invalid", message: explain(error) } };
  }
}

function errorOf(outcome: Outcome): Error | undefined {
  switch (outcome.type) {
    case "done":
    case "alreadyDone":
      return undefined;
    case "lost":
      return new LeaseLost(outcome.reason, outcome.message);
    case "timedOut":
      return new WaitTimedOut(outcome.undecided, outcome.message);
    case "busy":
      return new Busy(false, outcome.message);
    case "failed":
      return new StoreError(outcome.error.kind, outcome.error.message);
  }
}
