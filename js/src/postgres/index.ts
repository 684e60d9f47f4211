/** The store on PostgreSQL. This folder may use `store` and the layers below that. */

import { checkFlag, checkOptions, checkText, wrongType } from "../base/arguments.js";
import { StoreError } from "../base/errors.js";
import type { Transaction } from "../base/transactions.js";
import type { Page as CorePage, Reply, Request } from "../engine/messages.js";
import { readOutcome } from "../store/apply.js";
import { SCHEDULING, type Scheduling } from "../store/scheduling.js";
import type { CallOptions, Listed, Listing, OpenOptions, Outcome, Page, Row, Store, Write } from "../store/types.js";
import { ignore } from "./connection.js";
import { isRecipe, type Pool, type Recipe } from "./driver.js";
import { engine, type PostgresPlace } from "./engine.js";
import { Queue } from "./queue.js";
import { scheduling } from "./scheduling.js";
import { type Session, sessionsOf } from "./session.js";
import { checkpointIn } from "./transaction.js";
import { namesIn, poolFor } from "./url.js";

export { isLeaseLost } from "../base/errors.js";
export type { Transaction } from "../base/transactions.js";
export type { Client, ErrorSource, Pool, PoolClient } from "./driver.js";
export { init } from "./engine.js";

/** Where a PostgreSQL store keeps its rows. */
export interface PostgresOptions {
  /** Your `pg.Pool`. The store takes none of its connections, and makes up to three of its own from its options and hooks. */
  readonly pool?: Pool | undefined;
  /** In place of a pool, a `postgres://` URL. It needs the package `pg`, and can name the scope as for the command. */
  readonly url?: string | undefined;
  /** The schema that has the tables; `leasekit` by default. */
  readonly schema?: string | undefined;
  /** The table of the rows, after which the other objects are named; `leases` by default. */
  readonly table?: string | undefined;
  /**
   * The name of the job, which keeps its keys apart from those of other jobs in that table. `share` and `consume` need
   * it. Locks, elections and `once` do not; without it they are in the scope `leases`.
   */
  readonly scope?: string | undefined;
  /** Whether missing tables are created; `true` by default. */
  readonly create?: boolean | undefined;
}

/** A store that can also take part in your own transactions. */
export interface PostgresStore extends Store {
  /**
   * Puts a checkpoint into the open transaction of `client`, which can then commit only if no later hold of the key has
   * begun, and the hold's checkpoint before this one has committed. The next holder resumes from exactly what was
   * committed. The same cursor again is a retry, which is refused if the first try has committed and this one writes.
   *
   * For a hold or a run, `cursor` is the checkpoint. For a batch it is one of its records: by default the last, or under
   * `eachRecord` the current one. Without one, a hold or a lock's turn only fences the transaction.
   *
   * A refusal rejects with `LeaseLost`, makes the transaction fail and ends the hold, so that work starts again from
   * what is stored. Outside a transaction it rejects with `CheckpointRefused`.
   */
  checkpointIn(
    client: Transaction,
    lease: { readonly token: bigint } & ({ readonly key: string } | { readonly records: readonly unknown[] }),
    cursor?: string | { readonly sequenceNumber: string },
  ): Promise<void>;
  /** The SQL that creates the tables, and the least grants for `role`. */
  schemaSql(role: string): string;
  /** Those grants alone. */
  grantsSql(role: string): string;
}

/**
 * A store in a PostgreSQL database. Its tables are created on first use, and its workers have heartbeats.
 *
 * @example
 * const store = postgres({ pool: new pg.Pool(), scope: "billing" });
 */
export function postgres(options: PostgresOptions): PostgresStore {
  const {
    pool: own,
    url,
    create,
    ...given
  } = checkOptions("postgres's options", options, ["pool", "url", "schema", "table", "scope", "create"]);
  if (own !== undefined && url !== undefined) throw new TypeError("give either pool or url, and not both");
  const pool = url === undefined ? own : poolFor(url);
  if (!isRecipe(pool)) {
    throw wrongType(
      "pool",
      pool,
      "a Pool from the package pg, such as new pg.Pool(), and no wrapper around one; or give url",
    );
  }
  if (url === undefined) checkUrlNames(pool, given);
  else for (const [option, name] of namesIn(pool)) given[option] ??= name;
  const named = Object.entries(given).filter(([, value]) => value !== undefined);
  const place: PostgresPlace = [Object.fromEntries(named.map(([name, it]) => [name, checkText(name, it)])), false];
  engine().checkRange((core) => core.postgresInspect(place));
  return new Postgres(pool, place, checkFlag("create", create, true));
}

/** The command takes these from its URL. On the same URL, a store that ignored them would not meet its locks. */
function checkUrlNames(pool: Recipe, given: Record<string, unknown>): void {
  for (const [option, name] of namesIn(pool)) {
    if (given[option] !== undefined) continue;
    throw new TypeError(
      `the pool's URL names the ${option} ${JSON.stringify(name)}, which only the leasekit command reads from there; ` +
        `give the option ${option} too: that name to meet the command, or "${option === "schema" ? "leasekit" : "leases"}" to stay with the default`,
    );
  }
}

/** How many opened stores each pool has. */
const users = new WeakMap<Recipe, number>();

class Postgres implements PostgresStore {
  readonly heartbeatsByDefault = true;
  readonly #pool: Recipe;
  readonly #place: PostgresPlace;
  readonly #creates: boolean;
  readonly #session: Session;
  readonly #queue: Queue;
  #users = 0;
  #workers: Store | undefined;

  constructor(pool: Recipe, place: PostgresPlace, creates: boolean) {
    this.#pool = pool;
    this.#place = place;
    this.#creates = creates;
    this.#session = sessionsOf(pool)[place[1] ? "workers" : "leases"];
    this.#queue = new Queue(this.#session, place);
  }

  async open(options: OpenOptions = {}): Promise<void> {
    const [session, { schema, table, scheduler }] = [this.#session, this.#place[0]];
    const key = JSON.stringify([schema, table, scheduler !== undefined, options.create !== false && this.#creates]);
    session.retain();
    try {
      await session.openings.run(key, options.signal, () => this.#prepare(options));
    } catch (error) {
      void session.release();
      throw error;
    }
    this.#users++;
    session.logger = options.logger ?? session.logger;
    this.#count(1);
  }

  async #prepare({ signal, create = true, logger }: OpenOptions): Promise<void> {
    const [session, place] = [this.#session, this.#place];
    const inspect = engine().call((core) => core.postgresInspect(place));
    for (let tries = 1; ; tries++) {
      const found = await session.run(inspect, signal, true);
      const creation = engine().call((core) => core.postgresInspected(place, found, create && this.#creates));
      if (!creation) break;
      const outcome = await session.run(creation, signal);
      const news = engine().call((core) => core.postgresCreated(place, outcome, tries));
      if (news === null) continue;
      logger?.info?.(news);
      const listing = engine().call((core) => core.postgresListPublications(place));
      const publications = await session.run(listing, signal);
      const warning = engine().call((core) => core.postgresPublished(place, publications));
      if (warning !== null) logger?.warn?.(warning);
    }
  }

  async close(): Promise<void> {
    if (this.#users === 0) return;
    this.#users--;
    this.#count(-1);
    await this.#session.release();
  }

  checkScope(): void {
    engine().checkRange((core) => core.postgresCheckScope(this.#place));
  }

  async findScope({ signal }: CallOptions = {}): Promise<Store> {
    const listing = engine().call((core) => core.postgresListScopes(this.#place));
    if (!listing) return this;
    const outcome = await this.#session.run(listing, signal);
    const scope = engine().call((core) => core.postgresOnlyScope(this.#place, outcome));
    return new Postgres(this.#pool, [{ ...this.#place[0], scope }, false], this.#creates);
  }

  /** When the server restarts, the pool reports its idle connections, which would end a process that does not listen. */
  #count(change: number): void {
    const count = Math.max(0, (users.get(this.#pool) ?? 0) + change);
    users.set(this.#pool, count);
    this.#pool.off("error", ignore);
    if (count > 0) this.#pool.on("error", ignore);
  }

  async scan(after: string | undefined, options?: CallOptions): Promise<Page> {
    type Scanned = { page: Extract<CorePage, { rows: unknown }> };
    const { page } = await this.#call<Scanned>({ scan: { after: after ?? null } }, options);
    return { rows: page.rows.rows, next: page.rows.next ?? undefined };
  }

  async get(key: string, options?: CallOptions): Promise<Row | undefined> {
    const reply = await this.#call<{ found: Row } | "missing">({ get: { key } }, options);
    return reply === "missing" ? undefined : reply.found;
  }

  async write(write: Write, options?: CallOptions): Promise<Outcome> {
    return readOutcome((await this.#call<Extract<Reply, { written: unknown }>>({ write }, options)).written);
  }

  workerRows(): Store {
    this.#workers ??= new Postgres(this.#pool, [this.#place[0], true], this.#creates);
    return this.#workers;
  }

  schedulerRows(scheduler: string): Store {
    const place: PostgresPlace = [{ ...this.#place[0], scheduler }, false];
    engine().checkRange((core) => core.postgresInspect(place));
    return new Postgres(this.#pool, place, this.#creates);
  }

  async list(listing: Listing, { signal }: CallOptions = {}): Promise<Listed> {
    const statement = engine().call((core) => core.postgresList(this.#place, listing));
    const outcome = await this.#session.run(statement, signal, true);
    return engine().call((core) => core.postgresListed(this.#place, outcome));
  }

  [SCHEDULING](): Scheduling {
    return scheduling(this.#pool, this.#place);
  }

  checkpointIn(client: Transaction, lease: unknown, cursor?: unknown): Promise<void> {
    return checkpointIn(this.#place, client, lease, cursor);
  }

  schemaSql(role: string): string {
    checkText("the role", role);
    return engine().checkRange((core) => core.postgresSchema(this.#place, role));
  }

  grantsSql(role: string): string {
    checkText("the role", role);
    return engine().checkRange((core) => core.postgresGrants(this.#place, role));
  }

  /** The core answers each kind of request with its own kind of reply, or with a failure. */
  async #call<T extends Reply>(request: Request, options: CallOptions | undefined): Promise<T> {
    const reply = await this.#queue.call(request, options?.signal);
    if (reply !== "missing" && "failed" in reply) throw new StoreError(reply.failed.kind, reply.failed.message);
    return reply as T;
  }
}
