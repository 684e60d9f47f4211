/** Running statements one at a time on one connection. `core/src/stores/postgres/connection.rs` has the rules. */

import { type Logger, openingLogger } from "../base/log.js";
import { deferred, now, unlessAborted } from "../base/time.js";
import type { Statement } from "../engine/messages.js";
import { connect } from "./connect.js";
import { type Connection, ignore } from "./connection.js";
import { faultOf, type Recipe } from "./driver.js";
import { engine, limits, type PostgresOutcome } from "./engine.js";
import { Openings } from "./openings.js";
import type { Server, Session } from "./server.js";

const LATE = { code: "", message: "no answer in time" };
/** How long an unused connection is kept for the next lock, as a pool would, and how often the pool's end is looked for. */
const [LINGER_MS, LOOK_MS] = [10_000, 250];

/** Resolves with nothing if `work` takes longer. */
async function within<T>(ms: number, work: Promise<T>): Promise<T | undefined> {
  const late = deferred<undefined>();
  const timer = setTimeout(late.resolve, ms);
  return Promise.race([work, late.promise]).finally(() => clearTimeout(timer));
}

class OwnSession implements Session {
  readonly isSerial = true;
  readonly #openings = new Openings();
  readonly listeners = new Set<(payload: string | undefined) => void>();
  readonly #pool: Recipe;
  readonly #limits = limits();
  #connection: Connection | undefined;
  #connecting: { done: Promise<void>; controller: AbortController } | undefined;
  /** The tag of a closed connection whose statement may still run. */
  #abandoned: bigint | undefined;
  #last: Promise<unknown> = Promise.resolve();
  /** The open stores and the statements. */
  #users = 0;
  #lingering: ReturnType<typeof setInterval> | undefined;
  #warnsAt = 0;
  logger: Logger | undefined;

  constructor(pool: Recipe) {
    this.#pool = pool;
  }

  open(key: string, signal: AbortSignal | undefined, prepare: () => Promise<void>): Promise<void> {
    return this.#openings.run(key, signal, prepare);
  }

  /** Keeps the connection, and any attempt to make one, until `release`. */
  retain(): void {
    this.#users++;
    clearInterval(this.#lingering);
  }

  /** After the last user it resolves once nothing is left that keeps the process alive. */
  async release(): Promise<void> {
    if (--this.#users > 0) return;
    if (this.#abandoned !== undefined) await within(this.#limits.partingMs, this.#connect().catch(ignore));
    if (this.#users > 0) return;
    this.#connecting?.controller.abort();
    this.#connecting = undefined;
    let leftMs = LINGER_MS;
    const look = (): void => {
      leftMs -= LOOK_MS;
      if (leftMs > 0 && this.#connection && !this.#pool.ending) return;
      clearInterval(this.#lingering);
      this.#take()?.close();
    };
    clearInterval(this.#lingering);
    this.#lingering = setInterval(look, LOOK_MS);
    this.#lingering.unref?.();
    look();
  }

  /** It never rejects. A statement that `isRead` is repeated if the connection turns out to be stale. */
  run(statement: Statement, signal?: AbortSignal, isRead = false): Promise<PostgresOutcome> {
    this.retain();
    const outcome = this.#last.then(() => this.#run(statement, signal, isRead)).catch(faultOf);
    this.#last = outcome;
    void outcome.then(() => this.release());
    return outcome;
  }

  async #run(statement: Statement, signal: AbortSignal | undefined, isRead: boolean): Promise<PostgresOutcome> {
    const { answerMs, hastyMs } = this.#limits;
    signal?.throwIfAborted();
    if (!this.#connection?.isOpen) this.#take()?.close();
    const kept = this.#take();
    if (kept) {
      const outcome = await this.#exchange(kept, statement, isRead ? hastyMs : answerMs, signal);
      if (!isRead || typeof outcome === "string" || signal?.aborted) return outcome;
    }
    await unlessAborted(this.#connect(), signal);
    const connection = this.#take();
    return connection ? this.#exchange(connection, statement, answerMs, signal) : LATE;
  }

  #warn(message: string): void {
    if (now().monotonic < this.#warnsAt) return;
    this.#warnsAt = now().monotonic + this.#limits.warningMs;
    openingLogger(this.logger).warn(message);
  }

  #take(): Connection | undefined {
    const connection = this.#connection;
    this.#connection = undefined;
    return connection;
  }

  #keep(connection: Connection): void {
    connection.keepProcessAlive(false);
    this.#connection = connection;
  }

  /** The attempt outlasts a call that has waited in vain, or a server that is slow to connect would serve none. */
  #connect(): Promise<void> {
    if (this.#connecting) return this.#connecting.done;
    const controller = new AbortController();
    const done = connect(this.#pool, this.#abandoned, controller.signal)
      .then(([connection, warning]) => {
        if (warning !== null) this.#warn(warning);
        if (controller.signal.aborted) return connection.close();
        this.#abandoned = undefined;
        connection.onNotification((payload) => {
          for (const listener of this.listeners) listener(payload);
        });
        this.#keep(connection);
      })
      .finally(() => {
        if (this.#connecting?.controller === controller) this.#connecting = undefined;
      });
    this.#connecting = { done, controller };
    return done;
  }

  async #exchange(
    connection: Connection,
    statement: Statement,
    limitMs: number,
    signal: AbortSignal | undefined,
  ): Promise<PostgresOutcome> {
    connection.keepProcessAlive(true);
    const running = connection.run(statement);
    const outcome = await within(
      limitMs,
      unlessAborted(running, signal).catch(() => within(this.#limits.graceMs, running)),
    );
    if (typeof outcome === "string") {
      this.#keep(connection);
      return outcome;
    }
    // After any failure it may be dead, or lead to a server that is no longer the primary.
    connection.close();
    // The driver's own errors, such as that of `query_timeout`, leave the statement running too.
    if (!outcome || !engine().call((core) => core.postgresIsAnswer(outcome))) {
      this.#abandoned = connection.tag;
      this.#connect().catch(ignore);
    }
    return outcome ?? LATE;
  }
}

const servers = new WeakMap<Recipe, Server>();

/** All stores on one pool share it. */
export function serverOf(pool: Recipe): Server {
  let stores = 0;
  const server = servers.get(pool) ?? {
    leases: new OwnSession(pool),
    workers: new OwnSession(pool),
    claims: new OwnSession(pool),
    // When the server restarts, the pool reports its idle connections, which would end a process that does not listen.
    count(change) {
      stores += change;
      pool.off("error", ignore);
      if (stores > 0) pool.on("error", ignore);
    },
  };
  servers.set(pool, server);
  return server;
}
