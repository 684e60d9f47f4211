import type { Stats } from "node:fs";
import { checkFlag, checkOptions, checkText } from "../base/arguments.js";
import { StoreError } from "../base/errors.js";
import { throwIfAborted } from "../base/platform.js";
import { nextTurn, now, sleep } from "../base/time.js";
import { engine } from "../engine/index.js";
import type { CallOptions, Listed, Listing, OpenOptions, Outcome, Page, Row, Store, Write } from "../store/types.js";
import { asStoreError, Connection, type Driver, failure, isBusy, loadDriver } from "./connection.js";

/** Where a SQLite store keeps its rows. */
export interface SqliteOptions {
  /** The file, on a local disk. */
  readonly path: string;
  /** Whether a missing file is created; `true` by default. */
  readonly create?: boolean | undefined;
  /** Which of the file's lease tables to use; `leases` by default. */
  readonly scope?: string | undefined;
}

const LONGEST_PAUSE_MS = 8;

/** A store in a SQLite file, which the processes of one machine can share, whether Rust or Node. */
export function sqlite(options: SqliteOptions | string): Store {
  const given = typeof options === "string" ? { path: options } : options;
  const { path, scope, create } = checkOptions("sqlite's options", given, ["path", "scope", "create"]);
  const file = checkText("path", path);
  // The driver would take each of these for a database that no other worker sees, or for another file.
  if (file === "" || file === ":memory:" || file !== file.trim() || file.includes("\0")) {
    throw new RangeError(`path is ${JSON.stringify(file)}; name a file, without spaces around it, or use memory()`);
  }
  if (scope === "") throw new RangeError("scope is empty; give it a name, or leave it out");
  const name = scope === undefined ? undefined : checkText("scope", scope);
  if (name !== undefined) engine().checkRange((core) => core.checkScope(name));
  return new SqliteStore(file, name, checkFlag("create", create, true), loadDriver());
}

interface Queued {
  write: Write;
  signal: AbortSignal | undefined;
  since: number;
  resolve(outcome: Outcome): void;
  reject(error: unknown): void;
}

class SqliteStore implements Store {
  readonly #path: string;
  readonly #creates: boolean;
  readonly #format = engine().call((core) => core.sqliteFormat());
  readonly #connect: () => Connection;
  readonly workerRows: () => Store;
  readonly schedulerRows: (name: string) => Store;
  #connection: Connection | undefined;
  #users = 0;
  #queue: Queued[] = [];
  #flushing = false;

  constructor(path: string, scope: string | undefined, creates: boolean, driver: Driver) {
    this.#creates = creates;
    this.#path = path;
    this.#connect = () => (this.#connection ??= new Connection(driver, path, scope, this.#format));
    this.workerRows = () => {
      const workers = engine().call((core) => core.workersTable(scope ?? this.#format.defaultScope));
      return new SqliteStore(path, workers, creates, driver);
    };
    this.schedulerRows = (name) => {
      const own = engine().call((core) => core.sqliteSchedulerScope(scope ?? this.#format.defaultScope, name));
      return new SqliteStore(path, own, creates, driver);
    };
  }

  async open(options?: OpenOptions): Promise<void> {
    const file: Stats | undefined = require("node:fs").statSync(this.#path, { throwIfNoEntry: false });
    if (file?.isDirectory()) throw failure(this.#path, "Directory");
    if ((options?.create === false || !this.#creates) && !file?.size) throw failure(this.#path, "Missing");
    if (this.#connection?.isReplaced()) this.#disconnect();
    const notes = await this.#retrying((connection) => connection.notes.splice(0), options);
    this.#users++;
    for (const note of notes) options?.logger?.info?.(note);
  }

  async close(): Promise<void> {
    this.#users = Math.max(0, this.#users - 1);
    if (this.#users === 0) this.#disconnect();
  }

  #disconnect(): void {
    this.#connection?.close();
    this.#connection = undefined;
  }

  scan(after: string | undefined, options?: CallOptions): Promise<Page> {
    return this.#retrying((connection) => connection.scan(after), options);
  }

  get(key: string, options?: CallOptions): Promise<Row | undefined> {
    return this.#retrying((connection) => connection.get(key), options);
  }

  list(listing: Listing, options?: CallOptions): Promise<Listed> {
    return this.#retrying((connection) => connection.list(listing), options);
  }

  write(write: Write, { signal }: CallOptions = {}): Promise<Outcome> {
    return new Promise((resolve, reject) => {
      this.#queue.push({ write, signal, since: now().monotonic, resolve, reject });
      if (!this.#flushing) void this.#flush();
    });
  }

  /** Waits for another process's lock on a timer, where the driver would block the event loop. */
  async #retrying<T>(use: (connection: Connection) => T, { signal }: CallOptions = {}): Promise<T> {
    for (const since = now().monotonic; ; await sleep(pause(), signal)) {
      throwIfAborted(signal);
      try {
        return use(this.#connect());
      } catch (error) {
        if (!this.#mayRetry(error, since)) throw asStoreError(this.#path, error);
      }
    }
  }

  #mayRetry(error: unknown, since: number): boolean {
    return isBusy(error) && now().monotonic - since < this.#format.lockTimeoutMs;
  }

  async #flush(): Promise<void> {
    this.#flushing = true;
    for (let wasBusy = false; this.#queue.length > 0; wasBusy = this.#commit()) {
      await (wasBusy ? sleep(pause()) : nextTurn());
    }
    this.#flushing = false;
  }

  /** Commits the oldest writes that someone still waits for. Returns whether they have to wait for the lock. */
  #commit(): boolean {
    const batch: Queued[] = [];
    for (const queued of this.#queue.splice(0, this.#format.writesPerCommit)) {
      if (queued.signal?.aborted) queued.reject(queued.signal.reason);
      else batch.push(queued);
    }
    if (batch.length === 0) return false;
    try {
      for (const [index, outcome] of this.#connect()
        .write(batch.map(({ write }) => write))
        .entries()) {
        if (outcome instanceof StoreError) batch[index]?.reject(outcome);
        else batch[index]?.resolve(outcome);
      }
      return false;
    } catch (error) {
      for (const queued of batch.reverse()) {
        if (this.#mayRetry(error, queued.since)) this.#queue.unshift(queued);
        else queued.reject(asStoreError(this.#path, error));
      }
      return isBusy(error);
    }
  }
}

/** Random, so that processes that collided once do not collide again. */
function pause(): number {
  return 1 + Math.random() * LONGEST_PAUSE_MS;
}
