/** How a store reaches PostgreSQL: on connections of its own, or through a function of the application's. */

import type { Logger } from "../base/log.js";
import type { Statement } from "../engine/messages.js";
import type { PostgresOutcome } from "./engine.js";

export interface Session {
  /** Whether its statements wait for each other. */
  readonly isSerial: boolean;
  /** They get the payload of each notification. */
  readonly listeners: Set<(payload: string | undefined) => void>;
  /** That of the latest store that was opened with one. */
  logger: Logger | undefined;
  /** Calls `prepare`, unless an opening with the same `key` makes that needless. */
  open(key: string, signal: AbortSignal | undefined, prepare: () => Promise<void>): Promise<void>;
  /** Keeps its connection until `release`. */
  retain(): void;
  release(): Promise<void>;
  /** It never rejects. A statement that `isRead` may be repeated. */
  run(statement: Statement, signal?: AbortSignal, isRead?: boolean): Promise<PostgresOutcome>;
}

/** Worker rows and schedulers' claims can have sessions of their own, so that they never wait behind keys. */
export interface Server extends Record<"leases" | "workers" | "claims", Session> {
  /** Takes in that a store has been opened or closed. */
  count(change: 1 | -1): void;
}
