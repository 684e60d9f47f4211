import { explain } from "../base/arguments.js";
import { type EndReason, StoreError, type WindUpReason } from "../base/errors.js";
import { catchListener, DEFAULT_LOGGER, frames, type Level, type Logger, type Problem } from "../base/log.js";
import type { Action } from "../engine/messages.js";

/** Something worth knowing. No event needs an answer, and later versions may add kinds. */
export type WorkerEvent = {
  /** How much it matters. */
  readonly level: Level;
  /** The event in words, safe to print. */
  readonly message: string;
} & Readonly<
  /** A handler starts on `key`, with this fencing token. */
  | { kind: "acquired"; key: string; token: bigint }
  /** The handler of `key` is asked to return. */
  | { kind: "windingUp"; key: string; reason: WindUpReason }
  /** The hold on `key` ended as the handler chose: it returned, or finished the lease. */
  | { kind: "released"; key: string; reason: EndReason }
  /** The hold on `key` ended while its handler still ran. */
  | { kind: "lost"; key: string; reason: EndReason }
  /** The handler of `key` threw `error`. Unless it was asked to return, the key is left alone for a while. */
  | { kind: "handlerFailed"; key: string; error: unknown }
  /** `key` waits for these parents to finish. */
  | { kind: "blocked"; key: string; parents: readonly string[] }
  /** A row is damaged. It is skipped and left as it is. */
  | { kind: "badRow"; problem: Problem }
  /** A store call failed, and will be tried again. */
  | { kind: "storeFailed"; error: StoreError }
  /** The same, when the store is out of capacity. */
  | { kind: "throttled"; error: StoreError }
  /** The worker was run `lateMs` late, which is more than half a lease duration: the event loop was blocked. */
  | { kind: "stalled"; lateMs: number }
  /** The worker or its renewals have been late for a lease duration. It holds off taking `untaken` more leases. */
  | { kind: "overloaded"; untaken: number }
  /** The keys could not be listed. The former list stands. */
  | { kind: "listingFailed"; error: unknown }
  /** A KCL 3 leader assigns the leases from now on or, if it is not `present`, this worker plans again. */
  | { kind: "kclLeader"; present: boolean }
  /** The handler of `key` has failed as many `attempts` as are allowed, so this worker does not run it again. */
  | { kind: "gaveUp"; key: string; attempts: number }
  /** Something is allowed, and is most likely a mistake. `text` says what, and `key` is an example or empty. */
  | { kind: "warning"; key: string; text: string }
  /** The worker's heartbeats no longer count, for this `cause`. Every hold ends, and it joins again. */
  | { kind: "lapsed"; cause: string }
  /** After a lapse, the worker goes on with the id `worker`. */
  | { kind: "rejoined"; worker: string }
  /** The worker hands every lease over from now on or, if this is not `on`, takes its share again. */
  | { kind: "draining"; on: boolean }
  /** The WASM engine failed. Every hold has ended, and the worker starts again under a new identity. */
  | { kind: "engineFailed"; error: unknown }
>;

/** Lets `JSON.stringify` show a token, which it would refuse, and an error, which it would leave empty. */
export function withJson<T extends object>(event: T): T {
  const toJSON = (): object => ({
    ...event,
    ...("token" in event && { token: String(event.token) }),
    ...("error" in event && { error: plain(event.error) }),
  });
  return Object.defineProperty(event, "toJSON", { value: toJSON });
}

/** An error's other members can be circular, or hold a request with its credentials. */
function plain(error: unknown): unknown {
  try {
    const { name, code } = Object(error);
    return {
      name,
      message: explain(error),
      code: typeof code === "string" || typeof code === "number" ? code : undefined,
    };
  } catch {
    return { message: explain(error) };
  }
}

/** Tells the application and the log. Neither can disturb the worker by throwing. */
export class Reporter {
  readonly #onEvent: ((event: WorkerEvent) => unknown) | undefined;
  readonly #logger: Logger;
  #skipped = 0;

  constructor(onEvent: ((event: WorkerEvent) => unknown) | undefined, logger: Logger = DEFAULT_LOGGER) {
    this.#onEvent = onEvent;
    this.#logger = logger;
  }

  /** `thrown` is the value behind an error that the core knows only by its words. */
  report({ event, level, message }: Action & { type: "report" }, thrown?: { error: unknown }): void {
    if (!this.#onEvent && !this.#logger[level]) return;
    if (event.kind === "acquired") {
      this.emit({ ...event, token: BigInt(event.token), level, message });
    } else if (event.kind === "storeFailed" || event.kind === "throttled") {
      this.emit({ ...event, error: new StoreError(event.error.kind, event.error.message), level, message });
    } else {
      this.emit({ ...event, ...thrown, level, message });
    }
  }

  /** Says why entries of a listing are no keys, when it has more of those than the listing before. */
  reportSkipped(faults: readonly string[]): void {
    const text = `the listing has entries that are no keys, and the rest of it is used: ${faults[0]}`;
    if (faults.length > this.#skipped) this.emit({ kind: "warning", key: "", text, level: "warn", message: text });
    this.#skipped = faults.length;
  }

  emit(event: WorkerEvent): void {
    const hasStack = "error" in event && event.kind !== "storeFailed" && event.kind !== "throttled";
    this.log(event.level, event.message + (hasStack ? frames(event.error) : ""));
    this.tell("onEvent", this.#onEvent, withJson(event));
  }

  tell<T>(name: string, listener: ((news: T) => unknown) | undefined, news: T): void {
    if (!listener) return;
    catchListener(
      () => listener(news),
      (error) => this.log("warn", `${name} failed: ${explain(error)}${frames(error)}`),
    );
  }

  log(level: Level, text: string): void {
    catchListener(
      () => this.#logger[level]?.(text),
      (error) => console.warn(`leasekit: the logger failed (${explain(error)}) on: ${text}`),
    );
  }
}
