/** What the operations return. Later versions may add members, states and kinds. */

import type { Problem } from "../base/log.js";

/** What a lease is doing. */
export type LeaseState =
  /** It could run, and nobody has it. */
  | "unowned"
  /** It has a holder. */
  | "held"
  /** Its holder has been asked to yield it. */
  | "handoff"
  /** Its holder has not renewed it for a whole lease duration. */
  | "expired"
  /** It waits for a parent. */
  | "blocked"
  /** An operator has paused it, and nobody has it. */
  | "paused"
  /** Its work is done. */
  | "finished";

/** One lease. */
export interface LeaseStatus {
  /** The unit of work. */
  readonly key: string;
  /** The worker that runs it, if that is alive. */
  readonly holder: string | null;
  /** What it is doing. */
  readonly state: LeaseState;
  /** Rises with every claim, renewal and release. It is text, because it can be above 2^53. */
  readonly counter: string;
  /** The cursor, or a shard's position. */
  readonly checkpoint: string | null;
  /** A checkpoint that was prepared and not committed. */
  readonly pendingCheckpoint: string | null;
  /** During a handoff, the worker that has asked for it. */
  readonly successor: string | null;
  /** The keys of all its parents. */
  readonly parents: readonly string[];
  /** The parents that are unfinished or damaged. */
  readonly waitsFor: readonly string[];
  /** Whether its holder was seen to renew it or to let it expire; `null` if neither. */
  readonly live: boolean | null;
  /** Whether its checkpoint was seen to move. */
  readonly progressed: boolean;
  /** How long its holder and successor were seen to stay the same. */
  readonly ownersStillMs: number;
  /** How long its checkpoint was seen to stay the same. */
  readonly checkpointStillMs: number;
  /** Its holder's lease duration. KCL records none. */
  readonly leaseDurationMs: number | null;
  /** Whether its holder's heartbeats keep it, so that its row is not renewed. */
  readonly long: boolean;
  /** Whether its holder is stopping. */
  readonly leaving: boolean;
  /** What it counts for in balancing. */
  readonly weight: number;
  /** Whether an operator has paused it. */
  readonly paused: boolean;
  /** Whether an operator has moved it to its holder, so that balancing leaves it there. */
  readonly moved: boolean;
  /** Whether it is a Kinesis shard. */
  readonly isShard: boolean;
  /** KCL's stream identifier, in a table with several streams. */
  readonly stream: string | null;
  /** How often in a row its work has failed. */
  readonly failures: number;
  /** The last failure's type and code, or the start of its text, with its time and its worker. */
  readonly lastError: string | null;
  /** When its holder claimed it. This and the next three are in milliseconds from the Unix epoch, by a worker's clock. */
  readonly heldSinceMs: number | null;
  /** When it was last checkpointed. */
  readonly progressAtMs: number | null;
  /** When its handler last returned without an error. */
  readonly succeededAtMs: number | null;
  /** When its back-off ends. */
  readonly retryAtMs: number | null;
}

/** What the rows say of one worker. */
export interface WorkerStatus {
  /** As it appears in the table. */
  readonly id: string;
  /** The leases that it runs, those that it is handing over included. */
  readonly held: number;
  /** The sum of their weights. */
  readonly load: number;
  /** How much it can carry, compared with its peers. */
  readonly capacity: number;
  /** The most leases that it holds, if its worker row states that. */
  readonly maxLeases: number | null;
  /** The address that it states. */
  readonly address: string | null;
  /** Whether it hands every lease over, and stays up. */
  readonly draining: boolean;
  /** The leases that it has let expire. */
  readonly expired: number;
  /** The leases that it has asked for. */
  readonly incoming: number;
  /** The leases that it has been asked for. */
  readonly outgoing: number;
  /** Whether it is stopping. */
  readonly leaving: boolean;
  /** Whether it sends heartbeats. */
  readonly heartbeats: boolean;
  /** Whether its heartbeats were seen to go on or to stop; `null` if neither. */
  readonly live: boolean | null;
}

/** One lock or election. */
export interface LockStatus {
  /** As its contenders give it. */
  readonly name: string;
  /** The key of its row. */
  readonly key: string;
  /** Who has the turn, if that is alive. */
  readonly holder: string | null;
  /** It is `expired` if its holder has not renewed it for a whole lease duration. */
  readonly state: "free" | "held" | "expired";
  /** The turn's fencing token, in decimal. */
  readonly token: string | null;
  /** What an election's leader announces. */
  readonly value: string | null;
  /** Whether someone has waited for it during this turn. */
  readonly wanted: boolean;
  /** Whether its holder was seen to renew it or to let it expire; `null` if neither. */
  readonly live: boolean | null;
  /**
   * What `once` last ran under this name, with times from the Unix epoch. Without `doneAtMs` it is running while the
   * lock is held, and has otherwise failed or died.
   */
  readonly lastRun: { readonly period: string; readonly startedAtMs: number; readonly doneAtMs: number | null } | null;
}

/** A table at one moment. */
export interface Status {
  /** In order of key. */
  readonly leases: readonly LeaseStatus[];
  /** The locks and elections, in order of name. */
  readonly locks: readonly LockStatus[];
  /** The rows that workers skip. */
  readonly problems: readonly Problem[];
  /** In order of id. A worker that has no lease is here only if it sends heartbeats. */
  readonly workers: readonly WorkerStatus[];
  /** How long the table was watched; `null` if the rows were given, which proves nothing expired. */
  readonly watchedMs: number | null;
}

/** The sorts of {@link Finding}. */
export type FindingKind =
  | "expired"
  | "unowned"
  | "stuckHandoff"
  | "stillCheckpoint"
  | "neverStarts"
  | "missingParent"
  | "hole"
  | "badRow"
  | "mixedDurations"
  | "imbalance"
  | "failing"
  | "stranded"
  | "paused"
  | "byCount"
  | "expiredLock";

/** One thing that is wrong, on any number of leases. */
export interface Finding {
  /** What sort of thing. */
  readonly kind: FindingKind;
  /** A note may well be normal. With a warning work goes on, and with an error some of it is not being done. */
  readonly severity: "note" | "warning" | "error";
  /** The leases concerned. */
  readonly keys: readonly string[];
  /** What is wrong, safe to print. */
  readonly message: string;
  /** What to do. */
  readonly remedy: string;
}

/** The doctor's report. */
export interface Diagnosis {
  /** The gravest first. */
  readonly findings: readonly Finding[];
}

/** What happens to one lease. */
export interface Change {
  /** The lease. */
  readonly key: string;
  /** Its holder when the operation began. */
  readonly holder: string | null;
  /** The checkpoint before. */
  readonly from: string | null;
  /** The checkpoint after. */
  readonly to: string | null;
  /** Whether the lease was finished, and is to run again. */
  readonly reopens: boolean;
  /** How it went. After `failed`, running the operation again is safe. */
  readonly outcome: "planned" | "changed" | "unchanged" | "failed";
  /** Why it failed or was left alone, or that it was taken by force. */
  readonly message: string | null;
}

/** What happens to one worker. */
export interface WorkerChange {
  /** As it appears in the table. */
  readonly id: string;
  /** How it went. It has `changed` once the worker has confirmed the order. */
  readonly outcome: Change["outcome"];
  /** Why it failed or was left alone. */
  readonly message: string | null;
}

/** What an operation that can write did, or would do. */
export interface Changes {
  /** False for a preview. */
  readonly executed: boolean;
  /** Whether no change has failed. */
  readonly complete: boolean;
  /** One for each lease, in the order of the work. */
  readonly changes: readonly Change[];
  /** After a drain or an undrain: one for each worker that it names. */
  readonly workers?: readonly WorkerChange[];
  /** What else the operator should know. */
  readonly notes: readonly string[];
  /** The undo record, if a rewind or a removal came as far as changing something. */
  readonly undo: string | null;
}
