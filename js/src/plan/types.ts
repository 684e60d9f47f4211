import type { Problem } from "../base/log.js";
import type { Page as StorePage, Write } from "../store/types.js";

export type { Problem };

/** One item in DynamoDB's own JSON, as in `{ leaseKey: { S: "a" } }`. */
export type Item = Readonly<Record<string, object>>;

/** A store's page, or one response to `Scan`: its body as bytes or text, or as an SDK client returns it. */
export type Page =
  | StorePage
  | Uint8Array
  | ArrayBuffer
  | string
  | { readonly Items?: readonly Item[] | undefined; readonly LastEvaluatedKey?: object | undefined };

/** What a plan is made from. */
export interface PlanOptions {
  /** The table's name or ARN, or on another store than DynamoDB any name. A memo is good for this name alone. */
  table: string;
  /**
   * What `scan(store)` gives. Or your own scan of DynamoDB: its only page, all its pages in order, or all its items.
   * Beside workers with heartbeats, add a scan of their table, `NAME-leasekit`.
   */
  rows: Page | readonly Page[] | readonly Item[];
  /** The id that goes into `leaseOwner`, as it is. Give each process its own, new at every start. */
  worker: string;
  /** From any earlier plan on this table, for any worker. Without a sound one, nothing is expired. */
  memo?: string | null | undefined;
  /**
   * The wall clock in milliseconds, read **after** the last page arrived; `Date.now()` by default. With an earlier
   * reading, a later plan could take a live lease.
   */
  now?: number | Date | undefined;
  /** The keys to share. A take creates the row of one that has none. Without them, the rows that exist are shared. */
  keys?: readonly string[] | undefined;
  /** Workers that get a share although they hold nothing yet. Those that hold something always count. */
  fleet?: readonly string[] | undefined;
  /**
   * The keys that the worker holds now. Any other row that names it is then claimed at once, so give this only if
   * no other process has its id. Without it, such a row waits until it expires.
   */
  held?: readonly string[] | undefined;
  /** `balanced` (the default) asks for the whole share at once. `kcl` follows KCL's taker, and steals. */
  planner?: "balanced" | "kcl" | undefined;
  /** How long a lease outlives its last renewal; 10 s by default. */
  leaseDurationMs?: number | undefined;
  /** The most that the clock behind `now` is off; 1 s by default. Expiry waits twice this beyond the duration. */
  maxClockSkewMs?: number | undefined;
  /** The most leases that the worker may have; no limit by default. */
  maxLeases?: number | undefined;
}

/** What one worker should try to get, and why the rest waits. It survives `JSON.stringify`. */
export interface Plan {
  /** The writes to send, in any order. Any may be rejected. */
  takes: Take[];
  /** Every other unfinished lease, apart from those in `held` that are still wanted. */
  waiting: Wait[];
  /** The rows that cannot be used. */
  problems: Problem[];
  /** For the next plan. Whoever can forge it can make a live lease look expired, so keep it from clients. */
  memo: string;
  /** What became of the memo that was given. Unless it was `used`, nothing is expired. */
  memoStatus: "used" | "missing" | "damaged" | "future" | "otherTable" | "otherVersion";
  /** How soon another scan and plan is worth making. */
  askAgainMs: number;
}

/** One lease to go for. */
export interface Take {
  /** The lease. */
  key: string;
  /**
   * - `unowned`: nobody has it.
   * - `expired`: its counter has stood still for the lease duration and twice the skew.
   * - `assigned`: the row names the worker, which does not hold it.
   * - `handoff`: its holder has more than its share, or is leaving. The write only asks for it.
   * - `steal`: its holder may be alive, and is not asked.
   */
  reason: "unowned" | "expired" | "assigned" | "handoff" | "steal";
  /** Who the row says has it. */
  holder?: string;
  /** The hold's fencing token if the write is applied, in digits for `BigInt`. A handoff starts no hold and has none. */
  token?: string;
  /** How long the hold is valid, counted from just before the write was first sent. 0 for a handoff. */
  validMs: number;
  /** How long after the write's response a former holder may still be working. Neither work nor release meanwhile. */
  workAfterMs: number;
  /** False for a finished or blocked lease, which only the `kcl` planner takes. Do not work on it. */
  runnable: boolean;
  /** The conditional write, for any store. */
  write: Write;
  /** The same for DynamoDB. Sign and send `body`, or give `JSON.parse(body)` to the SDK's `UpdateItemCommand`. */
  call: { operation: "UpdateItem"; body: string };
}

/** A lease that the plan leaves alone. */
export interface Wait {
  /** The lease. */
  key: string;
  /**
   * - `held`: its counter has moved since the memo, so its holder is alive.
   * - `unproven`: it is too soon to tell whether its holder is alive.
   * - `own`: the row names the worker itself.
   * - `handoff`: its holder has been asked to hand it over.
   * - `blocked`: a parent is unfinished, or has no row and a later scan must confirm that.
   * - `surplus`: it is unowned or expired, but beyond the worker's share or cap.
   * - `needsWorkerRows`: its holder sends heartbeats, and `rows` has no worker rows to tell whether that is alive.
   * - `stranded`: its holder's heartbeats have stopped. A worker with heartbeats, or `rescue`, has to fence it first.
   * - `paused`: an operator has paused it.
   * - `unlisted`: it is in `held`, and not in `keys`. Release it.
   */
  reason:
    | "held"
    | "unproven"
    | "own"
    | "handoff"
    | "blocked"
    | "surplus"
    | "needsWorkerRows"
    | "stranded"
    | "paused"
    | "unlisted";
  /** Who the row says has it. */
  holder?: string;
  /** The unfinished parents of a blocked lease. */
  parents?: string[];
}
