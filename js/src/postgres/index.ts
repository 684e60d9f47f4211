/** The store on PostgreSQL. This folder may use `store` and the layers below that. */

import { checkFlag, checkOptions, checkText, wrongType } from "../base/arguments.js";
import { borrowed, type Query } from "./borrowed.js";
import { isRecipe, type Pool, type Recipe } from "./driver.js";
import { engine, type PostgresPlace } from "./engine.js";
import type { Server } from "./server.js";
import { serverOf } from "./session.js";
import { Postgres, type PostgresStore } from "./store.js";
import { namesIn, poolFor } from "./url.js";

export { isLeaseLost } from "../base/errors.js";
export type { Transaction } from "../base/transactions.js";
export type { Query } from "./borrowed.js";
export type { Client, ErrorSource, Pool, PoolClient } from "./driver.js";
export { init } from "./engine.js";
export type { PostgresStore } from "./store.js";

/** Where a PostgreSQL store keeps its rows. */
export interface PostgresOptions {
  /** Your `pg.Pool`. The store takes none of its connections, and makes up to three of its own from its options and hooks. */
  readonly pool?: Pool | undefined;
  /** In place of a pool, a `postgres://` URL. It needs the package `pg`, and can name the scope as for the command. */
  readonly url?: string | undefined;
  /**
   * In place of a pool, for an edge function: a function that runs one statement, such as
   * `(sql, values) => pool.query(sql, values)`. It must not use a connection on which you run a transaction.
   */
  readonly query?: Query | undefined;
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

/**
 * A store in a PostgreSQL database. Its tables are created on first use, and its workers have heartbeats.
 *
 * @example
 * const store = postgres({ pool: new pg.Pool(), scope: "billing" });
 */
export function postgres(options: PostgresOptions): PostgresStore {
  const known = ["pool", "url", "query", "schema", "table", "scope", "create"];
  const { pool, url, query, create, ...given } = checkOptions("postgres's options", options, known);
  if ([pool, url, query].filter((it) => it !== undefined).length > 1)
    throw new TypeError("give one of pool, url and query, and not several");
  const server = query === undefined ? ownServer(pool, url, given) : borrowed(query);
  const named = Object.entries(given).filter(([, value]) => value !== undefined);
  const names = Object.fromEntries(named.map(([name, it]) => [name, checkText(name, it)]));
  const place: PostgresPlace = [query === undefined ? names : { ...names, isBorrowed: true }, false];
  engine().checkRange((core) => core.postgresInspect(place));
  return new Postgres(server, place, checkFlag("create", create, true));
}

/** Adds the names in a URL to `given`. */
function ownServer(own: unknown, url: unknown, given: Record<string, unknown>): Server {
  const pool = url === undefined ? own : poolFor(url);
  if (!isRecipe(pool)) {
    throw wrongType(
      "pool",
      pool,
      "a Pool from the package pg, such as new pg.Pool(), and no wrapper around one; or give url or query",
    );
  }
  if (url === undefined) checkUrlNames(pool, given);
  else for (const [option, name] of namesIn(pool)) given[option] ??= name;
  return serverOf(pool);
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
