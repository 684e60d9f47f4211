import { isObject } from "./arguments.js";

/**
 * An open PostgreSQL transaction, as its library has it. For any other library, give a function that runs `sql` in the
 * transaction with `values` for its parameters, and resolves with the rows.
 */
export type Transaction =
  /** A `pg` client on which you have sent `BEGIN`, or TypeORM's `EntityManager` or `QueryRunner`. */
  | { query(sql: string, values?: string[]): PromiseLike<unknown> }
  /** That of postgres.js. */
  | { unsafe(sql: string): PromiseLike<unknown> }
  /** Prisma's, up to version 7. */
  | { $queryRawUnsafe(sql: string, ...values: string[]): PromiseLike<unknown> }
  /** Drizzle's, and Prisma's from version 8. */
  | { execute(query: never): PromiseLike<unknown> }
  /** Kysely's. */
  | { executeQuery(query: never): PromiseLike<unknown> }
  /** Knex's. */
  | { raw(sql: string, values: string[]): PromiseLike<unknown> }
  /** Sequelize's, or its instance if that finds the transaction in the async context. */
  | { afterCommit(hook: () => void): unknown }
  | { getDialect(): string }
  | ((sql: string, values: string[]) => PromiseLike<unknown>);

/** What a store needs of a hold, to checkpoint it in the application's own transaction. */
export interface TransactingHold {
  readonly key: string;
  readonly isShard: boolean;
  /** For a run, the name of its scheduler. */
  readonly scheduler: string | undefined;
  /** Gives `send` the core's `Link`: at once if it can, so that a `COMMIT` that does not wait still comes after. */
  link(cursor: string, send: (link: Link) => void): Promise<void>;
  /** Says that the transaction of this link had written nothing before it. */
  bare(cursor: string): void;
  /** Says that the store knows of no such hold. */
  disowned(): void;
  /** Ends the hold, because a checkpoint was refused. */
  refused(isRetry: boolean): void;
  /** Says that the transaction of the record at this position counts as rolled back. */
  retract(position: string): void;
}

/** The core's `Link`: a checkpoint that names the one before it. */
export interface Link {
  follows: string | null;
  cursor: string;
  isRetry: boolean;
  repeats: number;
  hasWritten: boolean;
}

export interface Transactions {
  readonly hold?: TransactingHold;
  /** A test's hold has no row, and takes the checkpoint itself. */
  pretend?(cursor: string | undefined): Promise<void>;
  /** The checkpoint that the application's argument stands for. With none, a transaction is only fenced. */
  cursorOf(given: unknown): string | undefined;
}

/** As a member it survives a copy of a hold or a batch, such as `{ ...lease, logger }`. */
export const TRANSACTIONS: unique symbol = Symbol("transactions");

export function transactionsOf(lease: unknown): Transactions | undefined {
  return isObject(lease) ? (lease as { [TRANSACTIONS]?: Transactions })[TRANSACTIONS] : undefined;
}
