import { checkOptions, checkText } from "../arguments.js";
import { StoreError } from "../errors.js";
import { nextTurn, now, sleep } from "../host/time.js";
import type { CallOptions, OpenOptions, Outcome, Page, Row, Store, Write } from "../store/types.js";
import { asStoreError, Connection, type Driver, isBusy, loadDriver } from "./connection.js";

/** Where a SQLite store keeps its rows. */
export interface SqliteOptions {
  /** The file, on a local disk. It is created if it is missing. */
  readonly path: string;
  /** Which of the file's lease tables to use; `leases` by default. */
  readonly scope?: string | undefined;
}

/** A worker gives its calls up sooner. This is for opening, and for callers who pass no signal. */
const LOCK_PATIENCE_MS = 10_000;
const LONGEST_PAUSE_MS = 8;
/** Bounds how long one commit keeps the event loop and the file's lock. */
const WRITES_PER_COMMIT = 128;

/** A store in a SQLite file, which the processes of one machine can share, whether Rust or Node. */
export function sqlite(options: SqliteOptions | string): Store {
  const given = typeof options === "string" ? { path: options } : options;
  const { path, scope } = checkOptions("sqlite's options", given, ["path", "scope"]);
  const file = checkText("path", path);
  // The driver would take each of these for a database that no other worker sees, or for another file.
  if (file === "" || file === ":memory:" || file !== file.trim() || file.includes("\0")) {
    throw new RangeError(`path is ${JSON.stringify(file)}; name a file, without spaces around it, or use memory()`);
  }
  if (scope === "") throw new RangeError("scope is empty; give it a name, or leave it out");
  return new SqliteStore(file, scope === undefined ? undefined : checkText("scope", scope), loadDriver());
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
  readonly #connect: () => Connection;
  #connection: Connection | undefined;
  #users = 0;
  #queue: Queued[] = [];
  #flushing = false;

  constructor(path: string, scope: string | undefined, driver: Driver) {
    this.#path = path;
    this.#connect = () => (this.#connection ??= new Connection(driver, path, scope));
  }

  async open(options?: OpenOptions): Promise<void> {
    if (options?.create === false && !require("node:fs").statSync(this.#path, { throwIfNoEntry: false })?.size) {
      const message = `the SQLite file ${JSON.stringify(this.#path)} is missing or empty; name the workers' store`;
      throw new StoreError("missingTable", message);
    }
    await this.#patiently(() => this.#users++, options);
  }

  async close(): Promise<void> {
    this.#users = Math.max(0, this.#users - 1);
    if (this.#users > 0) return;
    this.#connection?.close();
    this.#connection = undefined;
  }

  scan(after: string | undefined, options?: CallOptions): Promise<Page> {
    return this.#patiently((connection) => connection.scan(after), options);
  }

  get(key: string, options?: CallOptions): Promise<Row | undefined> {
    return this.#patiently((connection) => connection.get(key), options);
  }

  write(write: Write, { signal }: CallOptions = {}): Promise<Outcome> {
    return new Promise((resolve, reject) => {
      this.#queue.push({ write, signal, since: now().monotonic, resolve, reject });
      if (!this.#flushing) void this.#flush();
    });
  }

  /** Waits for another process's lock on a timer, where the driver would block the event loop. */
  async #patiently<T>(use: (connection: Connection) => T, { signal }: CallOptions = {}): Promise<T> {
    for (const since = now().monotonic; ; await sleep(pause(), signal)) {
      signal?.throwIfAborted();
      try {
        return use(this.#connect());
      } catch (error) {
        if (!mayRetry(error, since)) throw asStoreError(this.#path, error);
      }
    }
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
    for (const queued of this.#queue.splice(0, WRITES_PER_COMMIT)) {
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
        if (mayRetry(error, queued.since)) this.#queue.unshift(queued);
        else queued.reject(asStoreError(this.#path, error));
      }
      return isBusy(error);
    }
  }
}

function mayRetry(error: unknown, since: number): boolean {
  return isBusy(error) && now().monotonic - since < LOCK_PATIENCE_MS;
}

/** Random, so that processes that collided once do not collide again. */
function pause(): number {
  return 1 + Math.random() * LONGEST_PAUSE_MS;
}
