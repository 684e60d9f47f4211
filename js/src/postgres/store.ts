/** One PostgreSQL table as a store, however its statements are run. */

import { checkText } from "../base/arguments.js";
import { StoreError } from "../base/errors.js";
import type { Transaction } from "../base/transactions.js";
import type { Page as CorePage, Reply, Request } from "../engine/messages.js";
import { readOutcome } from "../store/requests.js";
import { SCHEDULING, type Scheduling } from "../store/scheduling.js";
import type { CallOptions, Listed, Listing, OpenOptions, Outcome, Page, Row, Store, Write } from "../store/types.js";
import { engine, type PostgresPlace } from "./engine.js";
import { Queue } from "./queue.js";
import { scheduling } from "./scheduling.js";
import type { Server, Session } from "./server.js";
import { checkpointIn } from "./transaction.js";

/** A store that can also take part in your own transactions. */
export interface PostgresStore extends Store {
  /**
   * Puts a checkpoint into the open transaction of `client`, which can then commit only if no later hold of the key has
   * begun, and the hold's checkpoint before this one has committed. The next holder resumes from exactly what was
   * committed. The same cursor again is a retry, which is refused if the first try has committed and this one writes.
   *
   * Without the argument `cursor`, a hold or a lock's turn only fences the transaction. `undefined` is refused.
   *
   * A refusal rejects with `LeaseLost`, makes the transaction fail and ends the hold, so that work starts again from
   * what is stored. Outside a transaction it rejects with `CheckpointRefused`.
   */
  checkpointIn(
    client: Transaction,
    hold: { readonly token: bigint; readonly key: string },
    ...cursor: [] | [cursor: string]
  ): Promise<void>;
  /** The same for a batch, up to one of its records: by default the last, or under `eachRecord` the current one. */
  checkpointIn(
    client: Transaction,
    batch: { readonly token: bigint; readonly records: readonly unknown[] },
    record?: { readonly sequenceNumber: string },
  ): Promise<void>;
  /** The SQL that creates the tables, and the least grants for `role`. */
  schemaSql(role: string): string;
  /** Those grants alone. */
  grantsSql(role: string): string;
}

export class Postgres implements PostgresStore {
  readonly heartbeatsByDefault = true;
  readonly #server: Server;
  readonly #place: PostgresPlace;
  readonly #creates: boolean;
  readonly #session: Session;
  readonly #queue: Queue;
  #users = 0;
  #workers: Store | undefined;

  constructor(server: Server, place: PostgresPlace, creates: boolean) {
    this.#server = server;
    this.#place = place;
    this.#creates = creates;
    this.#session = server[place[1] ? "workers" : "leases"];
    this.#queue = new Queue(this.#session, place);
  }

  async open(options: OpenOptions = {}): Promise<void> {
    const [session, { schema, table, scheduler }] = [this.#session, this.#place[0]];
    const key = JSON.stringify([schema, table, scheduler !== undefined, options.create !== false && this.#creates]);
    session.retain();
    try {
      await session.open(key, options.signal, () => this.#prepare(options));
    } catch (error) {
      void session.release();
      throw error;
    }
    this.#users++;
    session.logger = options.logger ?? session.logger;
    this.#server.count(1);
  }

  async #prepare({ signal, create = true, logger }: OpenOptions): Promise<void> {
    const [session, place] = [this.#session, this.#place];
    const inspect = engine().call((core) => core.postgresInspect(place));
    for (let tries = 1; ; tries++) {
      const found = await session.run(inspect, signal, true);
      const creation = engine().call((core) => core.postgresInspected(place, found, create && this.#creates));
      if (!creation) break;
      const outcome = await session.run(creation, signal);
      const news = engine().call((core) => core.postgresCreated(place, outcome, typeof found === "string", tries));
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
    this.#server.count(-1);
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
    return new Postgres(this.#server, [{ ...this.#place[0], scope }, false], this.#creates);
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
    this.#workers ??= new Postgres(this.#server, [this.#place[0], true], this.#creates);
    return this.#workers;
  }

  schedulerRows(scheduler: string): Store {
    const place: PostgresPlace = [{ ...this.#place[0], scheduler }, false];
    engine().checkRange((core) => core.postgresInspect(place));
    return new Postgres(this.#server, place, this.#creates);
  }

  async list(listing: Listing, { signal }: CallOptions = {}): Promise<Listed> {
    const statement = engine().call((core) => core.postgresList(this.#place, listing));
    const outcome = await this.#session.run(statement, signal, true);
    return engine().call((core) => core.postgresListed(this.#place, outcome));
  }

  [SCHEDULING](): Scheduling {
    return scheduling(this.#server, this.#place);
  }

  checkpointIn(client: Transaction, hold: unknown, ...cursor: unknown[]): Promise<void> {
    return checkpointIn(this.#place, client, hold, cursor);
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
