import type { Logger } from "../base/log.js";

/** One row, as the JSON text of a DynamoDB item. A store keeps it as it is. */
export type Row = string;

/** The value of one attribute: DynamoDB's `S`, `N` (in decimal), `B`, `SS`, `BOOL` or `NULL`. */
export type Value =
  | { readonly text: string }
  | { readonly number: string }
  | { readonly bytes: Uint8Array }
  | { readonly textSet: readonly string[] }
  | { readonly bool: boolean }
  | "null";

/** Something that must be true of the row, or the write changes nothing. */
export interface Condition {
  /** The attribute's name. A missing row has no attributes, not even `leaseKey`. */
  readonly attribute: string;
  /** The value that it must have, or `null` if it must be absent. */
  readonly equals: Value | null;
}

/** A change to one attribute. */
export interface Change {
  /** The attribute's name: never `leaseKey`, and at most once in a write. */
  readonly attribute: string;
  /** What happens to it. `increment` adds one, and counts an absent attribute as 0. */
  readonly edit: { readonly set: Value } | "remove" | "increment";
}

/** One atomic, conditional write. Attributes that it does not name stay as they are. */
export interface Write {
  /** The row. It is created if it is missing and the conditions allow that. */
  readonly key: string;
  /** All of these must hold. */
  readonly expect: readonly Condition[];
  /** The changes. */
  readonly patch: readonly Change[];
  /** Whether to delete the row instead of patching it. */
  readonly delete: boolean;
}

/** A store's definite answer to a write. */
export interface Outcome {
  /** Whether the conditions held and the write is durable. */
  readonly applied: boolean;
  /** The row that the write left (none after a delete), or the row that failed a condition, if it is at hand. */
  readonly row?: Row | undefined;
}

/** Part of a scan. It may be stale, and pages need not come from one moment. */
export type Page =
  | {
      /** Rows, in any order that stays the same from page to page. There may be none before the last page. */
      readonly rows: readonly Row[];
      /** What to pass as `after` for the next page. The last page has none. */
      readonly next?: string | undefined;
    }
  | {
      /** The body of DynamoDB's response to `Scan`. */
      readonly dynamodb: Uint8Array;
    };

/** Asks for the start of one lane of a scheduler's index. A row is in that while it has the text `lane` and the number `lookAt`. */
export interface Listing {
  /** The rows' `lane`. */
  readonly lane: string;
  /** Their least `lookAt`. */
  readonly fromMs: number;
  /** Their largest. */
  readonly untilMs: number;
  /** The most rows to return. `null` asks for no rows, but for the number of all that match. */
  readonly limit: number | null;
  /** The `next` of a count that the store has cut short. */
  readonly after: string | null;
}

/** The answer to a {@link Listing}. It may be stale. */
export interface Listed {
  /** The rows, by rising `lookAt`. */
  readonly rows?: readonly Row[] | undefined;
  /** How many rows match, if that was asked. */
  readonly count?: number | undefined;
  /** Where to go on, if the store has stopped early. */
  readonly next?: string | null | undefined;
  /** The store's own clock, in milliseconds from the Unix epoch. Without it, each process trusts its own. */
  readonly timeMs?: number | null | undefined;
}

/** What comes with a call that can be given up, such as each call to a store. */
export interface CallOptions {
  /** Aborts when nobody waits for the answer any more. */
  readonly signal?: AbortSignal | undefined;
}

/** What comes with a store's `open`. */
export interface OpenOptions extends CallOptions {
  /** `false` for an operator: a missing table should then not be created. */
  readonly create?: boolean | undefined;
  /** Takes what the store has to say, such as that it has created its table. */
  readonly logger?: Logger | undefined;
}

/**
 * Where leases live. The worker times calls out and retries them, so a store does neither.
 *
 * Throw a `StoreError` to say what kind of failure it was. Anything else counts as `unavailable`.
 */
export interface Store {
  /**
   * Gets ready, and refuses a wrong setup. Each worker that uses the store calls it first, and again for as long as it
   * throws a `StoreError` of the kind `unavailable` or `throttled`.
   */
  open?(options?: OpenOptions): Promise<void>;
  /** Called once for each `open` that succeeded, when that worker is done. */
  close?(): Promise<void>;
  /** Reads the page that follows `after`, or the first. */
  scan(after: string | undefined, options?: CallOptions): Promise<Page>;
  /** Reads one row, with every write that has been acknowledged. */
  get(key: string, options?: CallOptions): Promise<Row | undefined>;
  /** Writes one row atomically. Throwing means that the outcome is unknown. */
  write(write: Write, options?: CallOptions): Promise<Outcome>;
  /**
   * A second table, which `heartbeats: true` needs. Every worker of the fleet must get the same.
   * A worker or an operator asks once, and opens and closes it as it does this one.
   */
  workerRows?(): Store;
  /**
   * The rows of the scheduler with this name: a table of their own, which can also `list`. The name has only ASCII
   * letters, digits, `_`, `.` and `-`. Whoever asks opens and closes the table as it does this one.
   */
  schedulerRows?(name: string): Store;
  /** Reads the index of a scheduler's rows. */
  list?(listing: Listing, options?: CallOptions): Promise<Listed>;
  /** Whether a worker on this store has heartbeats unless it says otherwise. */
  readonly heartbeatsByDefault?: boolean;
  /** Throws if nothing says which job's keys are meant. Whatever runs or reads keys calls it; a lock does not. */
  checkScope?(): void;
  /** The store that an operator means by this one, which is open. If that is unclear, it throws the kind `invalid`. */
  findScope?(options?: CallOptions): Promise<Store>;
}
