/** What a key is doing, or what keeps it from running. The last three are a scheduler's. Later versions may add reasons. */
export type WhyReason =
  | "missing"
  | "damaged"
  | "finished"
  | "paused"
  | "blocked"
  | "running"
  | "handoff"
  | "expired"
  | "retrying"
  | "givenUp"
  | "resting"
  | "noWorker"
  | "draining"
  | "capped"
  | "unlisted"
  | "untaken"
  | "asleep"
  | "scheduled"
  | "due";

/** One key at one moment. Times are in milliseconds from the Unix epoch, by the clock of whoever wrote them. */
export interface Why {
  /** The key. */
  readonly key: string;
  /** What it is doing, or what keeps it from running. */
  readonly reason: WhyReason;
  /** That, and what to do, in one sentence. */
  readonly advice: string;
  /** Whether a worker lists it, or the scheduler has it; `null` if nothing shows that. */
  readonly listed: boolean | null;
  /** The worker that its row names. */
  readonly holder: string | null;
  /** When that worker claimed it. */
  readonly heldSinceMs: number | null;
  /** When it was last checkpointed. */
  readonly progressAtMs: number | null;
  /** When its handler last returned without an error. */
  readonly succeededAtMs: number | null;
  /** When a scheduler's key is next due, or since when it has been. */
  readonly nextAtMs: number | null;
  /** How often in a row its work has failed. */
  readonly failures: number;
  /** The last failure's type and code, or the start of its text, with its time and its worker. */
  readonly lastError: string | null;
  /** When its back-off ends. */
  readonly retryAtMs: number | null;
  /** The parents that are not finished. */
  readonly waitsFor: readonly string[];
  /** Its cursor, or a shard's position. */
  readonly checkpoint: string | null;
  /** When this was found. */
  readonly timeMs: number;
}
