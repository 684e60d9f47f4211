/** One open SQLite file. Every call is synchronous, and throws at once if another process has the lock. */

import type { BigIntStats } from "node:fs";
import type Database from "better-sqlite3";
import { explain, isObject } from "../base/arguments.js";
import { StoreError } from "../base/errors.js";
import { missingDriver } from "../base/peer.js";
import { engine } from "../engine/index.js";
import type { SqliteFormat } from "../engine/messages.js";
import { apply } from "../store/apply.js";
import type { Listed, Listing, Outcome, Page, Row, Write } from "../store/types.js";

/** Long enough for most commits of another process, and too short to matter to the event loop. */
const BUSY_TIMEOUT_MS = 2;

export type Driver = typeof Database;

export function loadDriver(): Driver {
  const [driver, version] = requireDriver();
  engine().call((core) => core.sqliteCheckVersion(version));
  return driver;
}

function requireDriver(): [driver: Driver, sqliteVersion: string] {
  try {
    const driver: Driver = require("better-sqlite3");
    // The native part is loaded only with the first database.
    const database = new driver(":memory:");
    const version = database.prepare("SELECT sqlite_version()").pluck().get() as string;
    database.close();
    return [driver, version];
  } catch (cause) {
    throw missingDriver("leasekit/sqlite", "better-sqlite3", "better-sqlite3@12", cause);
  }
}

export class Connection {
  /** What the user should hear of this file, once. */
  readonly notes: string[];
  readonly #database: Database.Database;
  readonly #path: string;
  /** The file and its write-ahead log, as they were when it was opened. */
  readonly #files: [path: string, id: string][];
  readonly #scope: string;
  readonly #format: SqliteFormat;
  #index: { list: Database.Statement<unknown[], Row>; count: Database.Statement<unknown[], number> } | undefined;
  readonly #scan: Database.Statement<[string, string, number], [string, Row]>;
  readonly #get: Database.Statement<[string, string], Row>;
  readonly #put: Database.Statement<[string, string, Row]>;
  readonly #delete: Database.Statement<[string, string]>;

  constructor(driver: Driver, path: string, scope: string | undefined, format: SqliteFormat) {
    const database = new driver(path, { timeout: BUSY_TIMEOUT_MS });
    try {
      const absolute: string = require("node:path").resolve(path);
      const opened = fileId(absolute);
      this.notes = prepareFile(database, path, absolute, format);
      this.#scan = database.prepare<[string, string, number], [string, Row]>(format.scan).raw();
      this.#get = database.prepare<[string, string], Row>(format.get).pluck();
      this.#put = database.prepare(format.put);
      this.#delete = database.prepare(format.delete);
      // The log exists from the first read on, beside the file that any link leads to.
      const log = `${require("node:fs").realpathSync(absolute)}-wal`;
      this.#files = [
        [absolute, opened],
        [log, fileId(log)],
      ];
    } catch (error) {
      database.close();
      throw error;
    }
    this.#database = database;
    this.#path = path;
    this.#scope = scope ?? format.defaultScope;
    this.#format = format;
  }

  /** Whether other processes would now open another file. SQLite works on with the old one, and says nothing. */
  isReplaced(): boolean {
    return this.#files.some(([path, id]) => fileId(path) !== id);
  }

  /** Looking afterwards leaves no moment at which a write is acknowledged and others cannot see it. */
  #checked<T>(result: T): T {
    if (this.isReplaced()) throw failure(this.#path, "Replaced");
    return result;
  }

  scan(after: string | undefined): Page {
    const { pageRows } = this.#format;
    const found = this.#checked(this.#scan.all(this.#scope, after ?? "", pageRows));
    return { rows: found.map(([, row]) => row), next: found[pageRows - 1]?.[0] };
  }

  /** The index is made when it is first needed, so a file without schedulers has none. */
  list({ lane, fromMs, untilMs, limit }: Listing): Listed {
    const [database, format] = [this.#database, this.#format];
    this.#index ??= {
      list: database.exec(format.createIndex).prepare<unknown[], Row>(format.list).pluck(),
      count: database.prepare<unknown[], number>(format.count).pluck(),
    };
    const [{ list, count }, values] = [this.#index, [this.#scope, lane, BigInt(fromMs), BigInt(untilMs)]];
    return this.#checked(limit === null ? { count: count.get(...values) } : { rows: list.all(...values, limit) });
  }

  get(key: string): Row | undefined {
    return this.#checked(this.#get.get(this.#scope, key));
  }

  /** Commits the writes together, and so with one flush to the disk. An impossible write fails alone. */
  write(writes: readonly Write[]): (Outcome | StoreError)[] {
    return this.#checked(this.#database.transaction(() => writes.map((write) => this.#writeOne(write))).immediate());
  }

  close(): void {
    this.#database.close();
  }

  #writeOne(write: Write): Outcome | StoreError {
    try {
      const outcome = apply(this.#get.get(this.#scope, write.key), write);
      if (outcome.applied) {
        if (outcome.row === undefined) this.#delete.run(this.#scope, write.key);
        else this.#put.run(this.#scope, write.key, outcome.row);
      }
      return outcome;
    } catch (error) {
      if (error instanceof StoreError) return error;
      throw error;
    }
  }
}

/** The device and the inode. */
function fileId(path: string): string {
  const file: BigIntStats | undefined = require("node:fs").statSync(path, { bigint: true, throwIfNoEntry: false });
  return `${file?.dev}:${file?.ino}`;
}

function prepareFile(database: Database.Database, path: string, absolute: string, format: SqliteFormat): string[] {
  const facts = database.prepare(format.inspect).raw().get() as [number, number, number];
  const isEmpty = engine().call((core) => core.sqliteInspect(path, ...facts));
  database.exec(format.configure);
  if (isEmpty) database.transaction(() => database.exec(format.create)).immediate();
  database.prepare(format.inspect).get();
  return isEmpty ? [engine().call((core) => core.sqliteCreated(absolute))] : [];
}

function codeOf(error: unknown): string {
  // The driver checks for the folder itself, and says so in words alone.
  if (explain(error).includes("directory does not exist")) return "NoFolder";
  return isObject(error) && typeof error.code === "string" ? error.code : "";
}

/** Whether another connection was in the way, so that nothing happened and the call can be repeated. */
export function isBusy(error: unknown): boolean {
  const code = codeOf(error);
  return engine().call((core) => core.sqliteIsBusy(code));
}

export function failure(path: string, code: string, cause?: unknown): StoreError {
  const detail = cause === undefined ? "" : explain(cause);
  const { kind, message } = engine().call((core) => core.sqliteFailure(path, code, detail));
  return new StoreError(kind, message, { cause });
}

export function asStoreError(path: string, cause: unknown): StoreError {
  return cause instanceof StoreError ? cause : failure(path, codeOf(cause), cause);
}
