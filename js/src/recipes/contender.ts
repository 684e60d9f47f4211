import { explain } from "../arguments.js";
import { randomSeed } from "../engine/index.js";
import type { Now } from "../engine/messages.js";
import { LeaseLost, StoreError } from "../errors.js";
import { Pump } from "../host/pump.js";
import { now } from "../host/time.js";
import type { Link } from "./backend.js";
import { PublishRefused, Suspended, WaitTimedOut } from "./errors.js";
import type { Action, Finding, Grant, Input, Outcome, Settings } from "./messages.js";
import type { ConnectionState } from "./options.js";

/** Who hears from a contender. None of these may throw. */
export interface Audience {
  won?(contender: Contender, grant: Grant): void;
  observed?(leader: Finding | null): void;
  connection(state: ConnectionState): void;
  warn(message: string): void;
  memo(memo: string): void;
}

function deferred<T>(): { promise: Promise<T>; resolve(value: T): void } {
  let resolve = (_: T): void => {};
  const promise = new Promise<T>((settle) => {
    resolve = settle;
  });
  return { promise, resolve };
}

/** The host of one contender machine, on any back end, and the state of its turn. */
export class Contender {
  readonly #name: string;
  readonly #link: Link;
  readonly #audience: Audience;
  readonly #pump: Pump<Input, Action>;
  readonly #requests = new Map<number, () => void>();
  readonly #calls = new Map<number, (error: Error | undefined) => void>();
  readonly #ended = deferred<LeaseLost>();
  readonly #settled = deferred<Error | undefined>();
  readonly #finished = deferred<void>();
  #controller = new AbortController();
  #until: Now | undefined;
  #suspended = false;
  #stopped = false;
  #end: LeaseLost | undefined;
  #onEnd: ((end: LeaseLost) => void) | undefined;
  #lastCall = 0;

  /** Resolves with why the turn is over. */
  readonly ended = this.#ended.promise;
  /** Resolves with what went wrong, if anything, when the caller may go on. */
  readonly settled = this.#settled.promise;
  /** Resolves when nothing more will be sent. */
  readonly finished = this.#finished.promise;

  constructor(settings: Settings, link: Link, audience: Audience) {
    this.#name = JSON.stringify(settings.name);
    this.#link = link;
    this.#audience = audience;
    const seed = randomSeed();
    this.#pump = new Pump((core) => new core.Contender(settings, seed), {
      act: (action) => this.#act(action),
      failed: (error) => this.#fail(error),
      done: () => this.#finish(),
    });
    this.#pump.send("tick");
  }

  get signal(): AbortSignal {
    return this.#controller.signal;
  }

  get stopped(): boolean {
    return this.#stopped;
  }

  /** Reads the clocks each time, because a stalled event loop delivers the suspension late. */
  get held(): boolean {
    if (!this.#until || this.#suspended || this.#stopped || this.#end) return false;
    const { monotonic, wall } = now();
    return monotonic < this.#until.monotonic && wall < this.#until.wall;
  }

  /** Replaces the callback for the end of the turn. If that has come, it runs now. */
  onEnd(callback: (end: LeaseLost) => void): void {
    this.#onEnd = callback;
    if (this.#end) callback(this.#end);
  }

  /** Asks the work to stop, while the turn goes on. */
  interrupt(reason: unknown): void {
    this.#controller.abort(reason);
  }

  /** Resolves with what went wrong, if anything. */
  stop(): Promise<Error | undefined> {
    this.#stopped = true;
    this.#pump.send("stop");
    return this.settled;
  }

  publish(service: string | null, text: string): Promise<void> {
    if (this.#end) return Promise.reject(this.#end);
    return new Promise((resolve, reject) => {
      this.#calls.set(++this.#lastCall, (error) => (error ? reject(error) : resolve()));
      this.#pump.send({ publish: { call: this.#lastCall, service, text } });
    });
  }

  #act(action: Action): void {
    switch (action.type) {
      case "send":
        this.#send(action);
        break;
      case "cancel":
        this.#cancel(action.id);
        break;
      case "won":
        this.#until = action.window.until;
        this.#audience.won?.(this, action);
        break;
      case "extend":
        this.#until = action.window.until;
        break;
      case "connection":
        this.#suspended = action.state !== "reconnected";
        if (this.#suspended) this.interrupt(new Suspended(`contact for ${this.#name} is in doubt; stop working`));
        else this.#controller = new AbortController();
        this.#audience.connection(action.state);
        break;
      case "end":
        this.#endTurn(new LeaseLost(action.reason, action.message));
        break;
      case "published": {
        const { lost, message = "" } = action.error ?? {};
        const refusal = action.error ? new PublishRefused(message) : undefined;
        this.#calls.get(action.call)?.(lost ? new LeaseLost(lost, message) : refusal);
        this.#calls.delete(action.call);
        break;
      }
      case "observed":
        this.#audience.observed?.(action.leader);
        break;
      case "warn":
        this.#audience.warn(action.message);
        break;
      case "settled":
        this.#audience.memo(action.memo);
        this.#settled.resolve(errorOf(action.outcome));
        break;
    }
  }

  #send({ id, request }: Action & { type: "send" }): void {
    const isWatch = "http" in request ? request.http.stream : "zookeeper" in request && request.zookeeper.watch;
    let abort = (): void => {};
    this.#requests.set(id, () => abort());
    abort = this.#link(request, (reply) => {
      if (isWatch ? this.#requests.has(id) : this.#requests.delete(id)) this.#pump.send({ replied: { id, reply } });
    });
  }

  #cancel(id: number): void {
    const abort = this.#requests.get(id);
    this.#requests.delete(id);
    abort?.();
  }

  #endTurn(end: LeaseLost): void {
    this.#end = end;
    this.interrupt(end);
    this.#ended.resolve(end);
    this.#onEnd?.(end);
  }

  #fail(error: unknown): void {
    if (this.#until && !this.#end) {
      this.#endTurn(new LeaseLost("engineFailed", `the hold on ${this.#name} is over: ${explain(error)}`));
      this.#audience.connection("lost");
    }
    const failure = this.#end ?? new StoreError("unavailable", explain(error), { cause: error });
    this.#settled.resolve(this.#end?.reason === "released" ? undefined : failure);
    this.#finish();
  }

  #finish(): void {
    this.#pump.close();
    for (const id of this.#requests.keys()) this.#cancel(id);
    for (const answer of this.#calls.values()) answer(this.#end);
    this.#finished.resolve();
  }
}

function errorOf(outcome: Outcome): Error | undefined {
  switch (outcome.type) {
    case "done":
      return undefined;
    case "lost":
      return new LeaseLost(outcome.reason, outcome.message);
    case "timedOut":
      return new WaitTimedOut(outcome.undecided, outcome.message);
    case "failed":
      return new StoreError(outcome.error.kind, outcome.error.message);
  }
}
