/** What leasekit uses of the package `pg`. It loads that itself only for a URL. */

import { explain, isObject } from "../base/arguments.js";
import { codeOf } from "../base/errors.js";
import type { PostgresFault } from "../engine/messages.js";

/** A `pg` client, from a pool or on its own. */
export interface Client {
  /** Runs one statement, or without values several. */
  query(text: string, values?: string[]): Promise<unknown>;
}

/** Something that emits errors. */
export interface ErrorSource {
  /** Adds a listener. */
  on(event: "error", listener: () => void): unknown;
  /** Removes it. */
  off(event: "error", listener: () => void): unknown;
}

/** A client that a pool has lent. */
export interface PoolClient extends Client, ErrorSource {
  /** Gives it back. */
  release(destroys?: boolean): void;
}

/** A `pg.Pool`. */
export interface Pool extends ErrorSource {
  /** Gives a client. */
  connect(): Promise<PoolClient>;
  /** How many callers wait for one. */
  readonly waitingCount: number;
}

/** What a pool makes its clients from. Its published types leave some of that out. */
export interface Recipe extends ErrorSource {
  readonly Client: new (options: object) => OwnClient;
  readonly options: {
    readonly connectionString?: string;
    onConnect?(client: OwnClient): unknown;
    verify?(client: OwnClient, done: (error?: unknown) => void): void;
  };
  readonly ending?: boolean;
  emit(event: "connect", client: OwnClient): unknown;
}

/** A client that the store has made. `pg-native`'s has no `connection`. */
export interface OwnClient extends Client {
  on(event: "error" | "notification", listener: (notification: { payload?: string }) => void): unknown;
  readonly connection?: { readonly stream: { destroy(): unknown } };
  connect(): Promise<unknown>;
  end(): unknown;
  ref?(): void;
  unref?(): void;
}

export function isRecipe(pool: unknown): pool is Recipe {
  return isObject(pool) && typeof pool.Client === "function" && isObject(pool.options);
}

export function faultOf(error: unknown): PostgresFault {
  return { code: codeOf(error), message: explain(error) };
}

/** The first column of the last row. A library gives a row, a list of them, a result that has that, or several results. */
export function answerOf(result: unknown): string {
  if (Array.isArray(result)) return answerOf(result.at(-1));
  if (!isObject(result)) return "";
  return Array.isArray(result.rows) ? answerOf(result.rows) : String(Object.values(result)[0] ?? "");
}
