import { checkOptions, checkText, wrongType } from "../base/arguments.js";
import type * as core from "../engine/messages.js";
import type { MainModule } from "../engine/messages.js";
import { checkCount, checkMs, fromCore, toCore } from "./convert.js";
import { callCore } from "./errors.js";

/** The hash keys of a shard, both ends included. */
export interface HashRange {
  /** The first hash key. */
  readonly start: bigint;
  /** The last hash key. */
  readonly end: bigint;
}

/** The value of one of the application's own attributes. A whole number past 2^53 is read as a `bigint`. */
export type AttributeValue = string | number | bigint | boolean | null | Uint8Array | ReadonlySet<string>;

/** Any of a {@link Lease}'s fields but its key. */
export type LeaseFields = {
  [Name in keyof Lease as Lease[Name] extends (...args: never) => unknown ? never : Exclude<Name, "key">]?: Lease[Name];
};

/** For the manager and the taker, which alone may bypass a lease's setters. */
export let internals: {
  write(name: string, lease: unknown): core.Lease;
  read(stored: core.Lease, into?: Lease): Lease;
};

/** A copy of one row, as KCL's `Lease` class holds it. Changing it stores nothing. */
export class Lease {
  /** The unit of work. It never changes. */
  declare readonly key: string;
  /** The heartbeat, and the version that conditional writes expect. */
  declare counter: bigint;
  /** The holder or, during a handoff, the worker that comes next. */
  declare owner: string | undefined;
  /** During a handoff, the worker that still holds the lease. */
  declare checkpointOwner: string | undefined;
  /** How often the lease changed hands since its last checkpoint. */
  declare ownerSwitches: bigint;
  /** A shard's position: `SEQUENCE`, `SEQUENCE:SUB`, `TRIM_HORIZON`, `LATEST`, `AT_TIMESTAMP` or `SHARD_END`. */
  declare checkpoint: string;
  /** A shard's prepared position. */
  declare pendingCheckpoint: string | undefined;
  /** The application's bytes beside the prepared checkpoint. */
  declare pendingState: Uint8Array | undefined;
  /** The checkpoint of work that is not a shard. KCL has no such field. */
  declare cursor: string | undefined;
  /** The prepared checkpoint of work that is not a shard. */
  declare pendingCursor: string | undefined;
  /** Whether the row says that it is not a shard, even without a cursor. */
  declare takesCursors: boolean;
  /** What must finish first. With several streams these are bare shard ids. */
  declare parents: string[];
  /** The shards that follow this one. */
  declare children: string[];
  /** The hash keys that the shard covers. Once it is set, another value throws a `RangeError`. */
  declare hashRange: HashRange | undefined;
  /** The stream identifier, in a table with several streams. */
  declare stream: string | undefined;
  /** The bare shard id, in a table with several streams. */
  declare shardId: string | undefined;
  /** The smoothed throughput in KiB a second. A renewal stores it. */
  declare throughputKbps: number | undefined;
  /**
   * The application's own attributes. An update stores them, and removes those that were deleted here.
   * A value that has no {@link AttributeValue} form, such as a list, stays in the row but is not here.
   */
  declare attributes: Record<string, AttributeValue | undefined>;
  /** Tells one tenure from the next within a process. It is never stored, and is no fencing token. */
  declare concurrencyToken: string | undefined;
  /** When this worker last saw or made the counter move, on its own clock. It is never stored. */
  declare lastCounterIncrementMs: number | undefined;
  /** When a leader stops waiting for the pending handoff, on its own clock. It is never stored. */
  declare handoffDeadlineMs: number | undefined;
  /** A leader's verdict for one pass. It is never stored. */
  declare expiredOrUnassigned: boolean;
  /** Whether a taker picked it from a live owner. It is never stored. */
  declare markedForSteal: boolean;

  #hashRange: HashRange | undefined;
  /** The attributes that the row may have. */
  #stored: string[] = [];

  static {
    internals = {
      write(name, lease) {
        if (!(lease instanceof Lease)) throw wrongType(name, lease, "a Lease");
        return lease.#write();
      },
      read: (stored, into = new Lease(stored.key)) => into.#read(stored),
    };
  }

  /** An unowned lease at `TRIM_HORIZON` with the counter at 0, unless `fields` say otherwise. */
  constructor(key: string, fields: LeaseFields = {}) {
    Object.defineProperties(this, {
      key: { enumerable: true, value: checkText("key", key) },
      hashRange: { enumerable: true, get: () => this.#hashRange, set: (range) => this.#setHashRange(range) },
    });
    this.#read(callCore((core) => core.kclNew(key, undefined)));
    const names = Object.keys(this).filter((name) => name !== "key");
    const given = Object.entries(checkOptions("the fields", fields, names)).filter(([, value]) => value !== undefined);
    // The detour through the core checks every field, and copies the arrays.
    if (given.length > 0) Object.assign(this, Object.fromEntries(given)).update(this);
  }

  /** A new lease in a table with several streams. `stream` is `ACCOUNT:NAME:CREATION_EPOCH`. */
  static multiStream(stream: string, shardId: string, fields: LeaseFields = {}): Lease {
    const parts = [checkText("shardId", shardId), checkText("stream", stream)] as const;
    return new Lease(callCore((core) => core.kclNew(...parts)).key, { ...fields, stream, shardId });
  }

  /**
   * Whether the counter has stood still for longer than `durationMs`. Exactly that long is not expired.
   *
   * A lease whose counter was never seen to move is expired, and so is one that is over 365 days from `asOfMs`.
   */
  isExpired(durationMs: number, asOfMs: number): boolean {
    return this.#judge(checkMs("durationMs", durationMs), checkMs("asOfMs", asOfMs))[0];
  }

  /** Whether it has no owner, or is expired. */
  isAvailable(durationMs: number, asOfMs: number): boolean {
    return this.#judge(checkMs("durationMs", durationMs), checkMs("asOfMs", asOfMs))[1];
  }

  /** Whether a handoff is pending. */
  shutdownRequested(): boolean {
    return this.#judge()[2];
  }

  /** Whether a leader must leave it alone until its holder has yielded. At the deadline it is not blocked. */
  blockedOnPendingCheckpoint(nowMs: number): boolean {
    return this.#judge(0, checkMs("nowMs", nowMs))[3];
  }

  /** Whether a leader would move it by a handoff. */
  isEligibleForGracefulShutdown(): boolean {
    return this.#judge()[4];
  }

  /** The worker that runs the lease now, if it is alive. */
  actualOwner(): string | undefined {
    return this.#judge()[5] ?? undefined;
  }

  /**
   * Takes over the application's part of `other`, and adds its children to these.
   *
   * The key, both owners, the counter, the hash range, the throughput and whatever is never stored stay.
   */
  update(other: Lease): void {
    const pair = [this.#write(), internals.write("the other lease", other)] as const;
    this.#read(callCore((core) => core.kclUpdate(...pair)));
  }

  /** A deep copy without the throughput, the handoff deadline and the two marks, as KCL copies. */
  copy(): Lease {
    const lease = this.#write();
    return internals.read(callCore((core) => core.kclCopy(lease)));
  }

  /** Whether the key, owner, counter, checkpoints, cursors, owner switches, parents, hash range and stream agree. */
  equals(other: Lease): boolean {
    const pair = [this.#write(), internals.write("the other lease", other)] as const;
    return callCore((core) => core.kclEquals(...pair));
  }

  #judge(durationMs = 0, nowMs = 0): ReturnType<MainModule["kclJudge"]> {
    const lease = this.#write();
    return callCore((core) => core.kclJudge(lease, durationMs, nowMs));
  }

  #setHashRange(range: unknown): void {
    const { start, end } = checkOptions("hashRange", range, ["start", "end"]);
    const lease = this.#write();
    const hashRange: [string, string] = [checkCount("start", start, 128n), checkCount("end", end, 128n)];
    callCore((core) => core.kclCheckHashRange(lease, { ...lease, hashRange }));
    this.#hashRange = Object.freeze({ start, end } as HashRange);
  }

  #write(): core.Lease {
    return toCore(this, this.#stored);
  }

  #read(stored: core.Lease): this {
    const [start, end] = stored.hashRange;
    this.#hashRange = start && end ? Object.freeze({ start: BigInt(start), end: BigInt(end) }) : undefined;
    Object.assign(this, fromCore(stored));
    const removed = stored.attributes.filter(({ value }) => value === null).map(({ name }) => name);
    this.#stored = [...removed, ...Object.keys(this.attributes)];
    return this;
  }
}
