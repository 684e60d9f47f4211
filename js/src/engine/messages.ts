/** The core's messages in their serde form. `core/src/worker/message.rs` and `core/src/store/mod.rs` describe them. */

import type { EndReason, StoreErrorKind, WindUpReason } from "../errors.js";
import type { Level, Problem } from "../host/events.js";
import type { KclOptions } from "../kcl/options.js";
import type { Row, Write } from "../store/types.js";

export interface Now {
  monotonic: number;
  wall: number;
}

export interface Failure {
  kind: StoreErrorKind;
  message: string;
}

export type Request =
  { scan: { after: string | null } } | { get: { key: string } } | { write: Write } | { direct: unknown };
export type Outcome = { applied: Row | null } | { rejected: Row | null };
export type Page = { rows: { rows: readonly Row[]; next: string | null } } | { dynamodb: Uint8Array };
export type Reply = { page: Page } | { found: Row } | "missing" | { written: Outcome } | { failed: Failure };

export interface Key {
  key: string;
  parents?: string[];
}

export interface Settings {
  worker?: string;
  keys?: "existing" | "polled" | { fixed: Key[] } | { prefixed: string[] };
  leaseDurationMs?: number;
  maxLeases?: number;
  windUpTimeoutMs?: number;
  leaveTimeoutMs?: number;
  kcl?: KclOptions;
}

export type Progress = { checkpoint: string } | { prepare: { cursor: string; state: Uint8Array | null } } | "finish";

export type Input =
  | "tick"
  | { replied: { id: number; reply: Reply } }
  | { listed: { id: number; keys: Key[] } }
  | { listingFailed: { id: number; message: string } }
  | { save: { hold: number; call: number; progress: Progress } }
  | { lapsed: { hold: number } }
  | { returned: { hold: number; error: string | null } }
  | { stop: { hurry: boolean } };

export interface Grant {
  hold: number;
  key: string;
  token: string;
  cursor: string | null;
  isShard: boolean;
  prepared: { cursor: string; state: Uint8Array | null } | null;
  until: Now;
}

export type Event =
  | { kind: "acquired"; key: string; token: string }
  | { kind: "windingUp"; key: string; reason: WindUpReason }
  | { kind: "released" | "lost"; key: string; reason: EndReason }
  | { kind: "handlerFailed"; key: string; error: string }
  | { kind: "blocked"; key: string; parents: string[] }
  | { kind: "kclLeader"; present: boolean }
  | { kind: "badRow"; problem: Problem }
  | { kind: "storeFailed"; error: Failure }
  | { kind: "throttled"; error: Failure }
  | { kind: "stalled"; lateMs: number }
  | { kind: "overloaded"; untaken: number }
  | { kind: "listingFailed"; error: string };

export interface Report {
  event: Event;
  level: Level;
  message: string;
}

export interface SaveError {
  lost: EndReason | null;
  message: string;
}

export type Action =
  | { type: "send"; id: number; request: Request }
  | { type: "cancel"; id: number }
  | { type: "listKeys"; id: number }
  | ({ type: "start" } & Grant)
  | { type: "extend"; hold: number; until: Now }
  | { type: "windUp"; hold: number; reason: WindUpReason }
  | { type: "end"; hold: number; reason: EndReason; message: string }
  | { type: "saved"; call: number; error: SaveError | null }
  | ({ type: "report" } & Report)
  | { type: "stopped"; error: Failure | null };

export interface Step<A> {
  actions: A[];
  wakeAt: number | null;
}

export type Operation = "Scan" | "GetItem" | "UpdateItem" | "DeleteItem" | "DescribeTable" | "CreateTable";

export interface Call {
  operation: Operation;
  body: string;
}

export type OpeningStep = { type: "send"; delayMs: number; timeoutMs: number; call: Call } | { type: "ready" };
