import { checkText, explain } from "../base/arguments.js";
import { LeaseLost } from "../base/errors.js";
import { catchListener, openingLogger } from "../base/log.js";
import { throwIfAborted } from "../base/platform.js";
import { LONGEST_TIMER_MS, now } from "../base/time.js";
import { engine } from "../engine/index.js";
import type { TurnSettings } from "../engine/messages.js";
import type { Given } from "../engine/module.js";
import type { Store } from "../store/types.js";
import { type Backend, type Connection, type Transport, transportOf } from "./backend.js";
import { Contender, type Grant, type Listeners } from "./contender.js";
import { WaitTimedOut } from "./errors.js";
import { type LockOptions, readOptions, type WaitOptions } from "./options.js";

export interface Won {
  contender: Contender;
  grant: Grant;
}

/** What a lock and an election have in common: their settings, and the line of callers in this process. */
export class Handle {
  readonly name: string;
  readonly #transport: Transport;
  readonly #settings: Given<TurnSettings>;
  readonly #options: LockOptions;
  /** As many as there are permits have their turn with the back end. Each of the others is called when it gets there. */
  readonly #line = new Set<() => void>();
  readonly #called = new WeakSet<() => void>();
  /** The turns that have not settled, the oldest first. */
  readonly #turns = new Set<Contender>();
  #memo = "";
  /** The latest turn that was won. */
  current: Contender | undefined;

  constructor(
    backend: Store | Backend,
    name: string,
    role: TurnSettings["role"],
    options: LockOptions,
    extras: Given<TurnSettings> = {},
  ) {
    this.#transport = transportOf(backend);
    this.name = checkText("the name", name);
    this.#settings = readOptions(
      { name, role, backend: this.#transport.protocol, canListen: this.#transport.canListen ?? false, ...extras },
      options,
    );
    this.#options = { ...options };
  }

  get held(): boolean {
    return [...this.#turns].some((turn) => turn.held);
  }

  #advance(): void {
    let permits = this.#settings.permits ?? 1;
    for (const caller of this.#line) {
      if (permits-- === 0) return;
      if (this.#called.has(caller)) continue;
      this.#called.add(caller);
      caller();
    }
  }

  /** Runs the application's callback, and logs what it throws. */
  catchListener(name: string, callback: () => unknown): void {
    catchListener(callback, (error) => this.#warn(`${name} failed: ${explain(error)}`));
  }

  #warn(message: string): void {
    openingLogger(this.#options.logger).warn(message);
  }

  /** Runs a contender until it settles, and rejects with what went wrong. `signal` stops one that has not won. */
  run(
    settings: Given<TurnSettings>,
    signal: AbortSignal | undefined,
    { won, observed, period }: Pick<Listeners, "won" | "observed" | "period">,
  ): Promise<void> {
    return new Promise((resolve, reject) => {
      const [started, limit] = [now().monotonic, settings.waitMs ?? undefined];
      const contend = async (connection: Connection): Promise<void> => {
        throwIfAborted(signal);
        const left = limit ? { waitMs: Math.max(1, limit - (now().monotonic - started)) } : {};
        const stop = (): void => void contender.stop();
        const contender = new Contender({ ...this.#settings, ...settings, ...left, memo: this.#memo }, connection, {
          observed,
          period,
          won: (...what) => {
            signal?.removeEventListener("abort", stop);
            won?.(...what);
          },
          connection: (state) => this.catchListener("onConnection", () => this.#options.onConnection?.(state)),
          warn: (message) => this.#warn(message),
          memo: (memo) => {
            this.#memo = memo;
          },
        });
        signal?.addEventListener("abort", stop, { once: true });
        const error = await contender.settled;
        signal?.removeEventListener("abort", stop);
        if (error || signal?.aborted) reject(signal?.aborted ? signal.reason : error);
        else resolve();
        await contender.finished;
      };
      const patience = limit ?? (this.#memo ? undefined : engine().call((core) => core.openingLimit())[2]);
      const use = this.#transport.use(signal, contend, this.#options.logger, patience);
      use.catch(reject);
    });
  }

  /** Waits behind this process's other callers, and then for the back end. */
  takeTurn({ timeoutMs, signal }: WaitOptions): Promise<Won> {
    return new Promise((resolve, reject) => {
      throwIfAborted(signal);
      const started = now().monotonic;
      const leave = (error?: unknown): void => {
        stopQueueing();
        this.#line.delete(begin);
        reject(error);
        this.#advance();
      };
      const begin = (): void => {
        stopQueueing();
        // A limit that has run out stays a limit: 0 would make it a try, which can wait for proof.
        const waitMs = timeoutMs && Math.max(1, timeoutMs - (now().monotonic - started));
        const won = (contender: Contender, grant: Grant): void => {
          this.current = contender;
          this.#turns.add(contender);
          void contender.settled.then(() => this.#turns.delete(contender));
          resolve({ contender, grant });
        };
        this.run({ waitMs }, signal, { won }).then(leave, leave);
      };
      const abort = (): void => leave(signal?.reason);
      const timeOut = (): void =>
        leave(new WaitTimedOut(false, `${JSON.stringify(this.name)} is in use in this process, and the wait ran out`));
      const stopQueueing = (): void => {
        clearTimeout(timer);
        signal?.removeEventListener("abort", abort);
      };
      const timer = timeoutMs && timeoutMs <= LONGEST_TIMER_MS ? setTimeout(timeOut, timeoutMs) : undefined;
      signal?.addEventListener("abort", abort, { once: true });
      this.#line.add(begin);
      this.#advance();
      if (timeoutMs === 0 && !this.#called.has(begin)) timeOut();
    });
  }

  /** Resolves when every caller before this one has had its answer and cleaned up. */
  idle(): Promise<void> {
    return new Promise((resolve) => {
      const pass = (): void => {
        this.#line.delete(pass);
        resolve();
        this.#advance();
      };
      this.#line.add(pass);
      this.#advance();
    });
  }

  /** Ends a turn, and rejects if it was lost while it was held. */
  async release(contender = this.current?.stopped ? undefined : this.current): Promise<void> {
    if (!contender) throw new LeaseLost("released", `this process does not hold ${JSON.stringify(this.name)}`);
    const error = await contender.stop();
    if (error) throw error;
  }
}
