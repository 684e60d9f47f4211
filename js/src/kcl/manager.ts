import { checkLimit, checkLogger, checkOptions, checkSignal, checkText } from "../base/arguments.js";
import { DEFAULT_LOGGER, type Logger } from "../base/log.js";
import { engine } from "../engine/index.js";
import { randomSeed } from "../engine/instance.js";
import type * as core from "../engine/messages.js";
import { checkStore } from "../store/requests.js";
import type { CallOptions, Store } from "../store/types.js";
import { checkFlag, checkMs } from "./convert.js";
import { callCore } from "./errors.js";
import { internals, type Lease } from "./lease.js";
import { Runner } from "./runner.js";

/** How a {@link LeaseManager} is set up. */
export interface LeaseManagerOptions {
  /** Whether listings see every acknowledged write, at twice DynamoDB's price. Reads of one lease always do. */
  readonly consistentReads?: boolean | undefined;
  /** Is warned of the damaged rows that a listing skips. By default that goes to `console.warn`. */
  readonly logger?: Logger | undefined;
}

/** The capacity units of a provisioned DynamoDB table. */
export interface Capacity {
  /** Read capacity units. */
  readonly read: number;
  /** Write capacity units. */
  readonly write: number;
}

/** How to wait for a table. */
export interface TableWaitOptions extends CallOptions {
  /** The time between looks; 1,000 by default. */
  readonly pollMs?: number | undefined;
  /** When to give up; 600,000 by default. */
  readonly timeoutMs?: number | undefined;
}

/** For the taker, which shares the manager's open store. */
export let runnerOf: (manager: LeaseManager) => Runner;

export function checkUnits(name: string, value: unknown): number {
  return checkLimit(name, value, "a whole number");
}

export function readSignal(options: unknown): AbortSignal | undefined {
  return checkSignal(checkOptions("the options", options, ["signal"]).signal);
}

/**
 * Reads and writes single leases, as KCL's `LeaseManager` does.
 *
 * A change resolves with `false` when its condition fails, and leaves the lease alone. With `true` it has brought the
 * lease's counter and owners up to date. A failure is a `DependencyError`, an `InvalidStateError` or a
 * `ProvisionedThroughputError`.
 *
 * A worker that holds the row loses its hold at its next write, and may work on until then.
 */
export class LeaseManager {
  readonly #runner: Runner;

  static {
    runnerOf = (manager) => manager.#runner;
  }

  /** A manager for `store`. Unlike a worker, it creates a DynamoDB table only when asked to. */
  constructor(store: Store, options: LeaseManagerOptions = {}) {
    checkStore(store);
    store.checkScope?.();
    const known = ["consistentReads", "logger"];
    const { consistentReads = false, logger } = checkOptions("the options", options, known);
    checkLogger(logger);
    this.#runner = new Runner(store, checkFlag("consistentReads", consistentReads), options.logger ?? DEFAULT_LOGGER);
  }

  /**
   * Starts to create the DynamoDB table, billed per request unless it has a capacity.
   * Resolves with whether it was missing. Other stores always have their table.
   */
  async createLeaseTableIfNotExists(capacity?: Capacity, options: CallOptions = {}): Promise<boolean> {
    const given = capacity === undefined ? undefined : checkOptions("the capacity", capacity, ["read", "write"]);
    const createTable = given
      ? { read: checkUnits("read", given.read), write: checkUnits("write", given.write) }
      : null;
    return (await this.#run({ createTable }, options)).ok;
  }

  /** Whether the table exists and is usable. */
  async leaseTableExists(options: CallOptions = {}): Promise<boolean> {
    return this.waitUntilLeaseTableExists({ timeoutMs: 0, signal: readSignal(options) });
  }

  /** Waits until the table is usable. Resolves with `false` once the time is up. */
  async waitUntilLeaseTableExists(options: TableWaitOptions = {}): Promise<boolean> {
    const known = ["pollMs", "timeoutMs", "signal"];
    const { pollMs = 1_000, timeoutMs = 600_000, signal } = checkOptions("the options", options, known);
    const awaitTable = { pollMs: checkMs("pollMs", pollMs), timeoutMs: checkMs("timeoutMs", timeoutMs) };
    return (await this.#run({ awaitTable }, { signal })).ok;
  }

  /** Every lease. A damaged row is skipped, with a warning. */
  async listLeases(options: CallOptions = {}): Promise<Lease[]> {
    const { leases } = await this.#run({ list: { consistent: this.#runner.consistentReads } }, options);
    return leases.map((lease) => internals.read(lease));
  }

  /** The lease with this key. A damaged row is an `InvalidStateError`. */
  async getLease(key: string, options: CallOptions = {}): Promise<Lease | undefined> {
    const [lease] = (await this.#run({ get: checkText("key", key) }, options)).leases;
    return lease && internals.read(lease);
  }

  /** Stores a new lease, unless its key has a row. */
  async createLeaseIfNotExists(lease: Lease, options: CallOptions = {}): Promise<boolean> {
    return this.#change(lease, (create) => ({ create }), options);
  }

  /** Moves the counter, unless it has moved already. A holder learns of a handoff here: see `shutdownRequested`. */
  async renewLease(lease: Lease, options: CallOptions = {}): Promise<boolean> {
    return this.#change(lease, (renew) => ({ renew }), options);
  }

  /** Makes `owner` the owner, unless the counter has moved. It asks nobody, and ends any pending handoff. */
  async takeLease(lease: Lease, owner: string, options: CallOptions = {}): Promise<boolean> {
    return this.#change(lease, (taken) => ({ take: { lease: taken, owner: checkText("owner", owner) } }), options);
  }

  /** Removes the actual owner, unless either owner has changed. During a handoff that leaves the next owner. */
  async evictLease(lease: Lease, options: CallOptions = {}): Promise<boolean> {
    return this.#change(lease, (evict) => ({ evict }), options);
  }

  /**
   * Stores the application's part of the lease, unless the counter has moved.
   *
   * That is the checkpoints, cursors, pending state, owner switches, children, hash range, stream, shard id and
   * attributes. Nothing stops a checkpoint from moving back.
   */
  async updateLease(lease: Lease, options: CallOptions = {}): Promise<boolean> {
    return this.#change(lease, (update) => ({ update }), options);
  }

  /** Deletes the lease's row, whoever holds it. A missing row is no error. */
  async deleteLease(lease: Lease, options: CallOptions = {}): Promise<void> {
    await this.#change(lease, ({ key }) => ({ delete: key }), options);
  }

  /** Deletes every lease, one by one. Damaged rows, and rows that are not leases, stay. */
  async deleteAll(options: CallOptions = {}): Promise<void> {
    await this.#run("deleteAll", options);
  }

  /** Lets go of the store, such as of a SQLite file. A later call opens it again. */
  async close(): Promise<void> {
    await this.#runner.close();
  }

  async #change(lease: Lease, task: (lease: core.Lease) => core.Task, options: unknown): Promise<boolean> {
    const sent = internals.write("the lease", lease);
    const { ok, leases } = await this.#run(task(sent), options);
    // Only what the write changed, since the application may have set other fields while it was under way.
    const changes = Object.entries(leases[0] ?? {}).filter(
      ([name, value]) => (value === null || typeof value !== "object") && value !== sent[name as keyof core.Lease],
    );
    if (ok) internals.read({ ...internals.write("the lease", lease), ...Object.fromEntries(changes) }, lease);
    return ok;
  }

  async #run(task: core.Task, options: unknown): Promise<core.Answer> {
    const [signal, instance, seed] = [readSignal(options), engine(), randomSeed()];
    const job = callCore((core) => core.start("kclJob", task, seed), instance);
    try {
      return await this.#runner.run(instance, job, signal);
    } finally {
      instance.free(job);
    }
  }
}
