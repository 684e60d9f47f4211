/** What `bindings/wasm/src/kcl.rs` exports, and the serde forms of `core/src/kcl`. */

import type { Resource } from "../engine/exports.js";
import type { Reply, Request } from "../engine/messages.js";
import type { Problem } from "../host/events.js";
import type { Value } from "../store/types.js";

export interface Lease {
  key: string;
  counter: string;
  owner: string | null;
  checkpointOwner: string | null;
  ownerSwitches: string;
  checkpoint: string;
  pendingCheckpoint: string | null;
  pendingState: Uint8Array | null;
  cursor: string | null;
  pendingCursor: string | null;
  takesCursors: boolean;
  parents: string[];
  children: string[];
  hashRange: [] | [start: string, end: string];
  stream: string | null;
  shardId: string | null;
  throughputKbps: number | null;
  attributes: { name: string; value: Value | null }[];
  concurrencyToken: string | null;
  lastCounterIncrementMs: number | null;
  handoffDeadlineMs: number | null;
  expiredOrUnassigned: boolean;
  markedForSteal: boolean;
}

export type Task =
  | { createTable: { read: number; write: number } | null }
  | { awaitTable: { pollMs: number; timeoutMs: number } }
  | { list: { consistent: boolean } }
  | { get: string }
  | { create: Lease }
  | { renew: Lease }
  | { take: { lease: Lease; owner: string } }
  | { evict: Lease }
  | { update: Lease }
  | { delete: string }
  | "deleteAll";

export interface Answer {
  ok: boolean;
  leases: Lease[];
  problems: Problem[];
}

export type Step = { type: "send"; delayMs: number; timeoutMs: number; request: Request } | ({ type: "done" } & Answer);

/** A job, or a taker's pass. */
export interface Conversation extends Resource {
  start(now: number): Step;
  step(now: number, reply: Reply): Step;
}

export interface TakerSettings {
  worker: string;
  leaseDurationMs?: number;
  maxLeases?: number;
  maxSteals?: number;
  veryOldMultiplier?: number;
  consistentReads: boolean;
}

export type Verdict = [
  expired: boolean,
  available: boolean,
  shutdownRequested: boolean,
  blocked: boolean,
  eligible: boolean,
  actualOwner: string | null,
];

export interface KclExports {
  kclNew(key: string, stream: string | undefined): Lease;
  kclJudge(lease: Lease, durationMs: number, nowMs: number): Verdict;
  kclUpdate(lease: Lease, other: Lease): Lease;
  kclCopy(lease: Lease): Lease;
  kclEquals(lease: Lease, other: Lease): boolean;
  kclCheckHashRange(lease: Lease, other: Lease): void;
  Job: new (task: Task, seed: bigint, now: number) => Conversation;
  Taker: new (settings: TakerSettings, seed: bigint) => Conversation & { leases(): Lease[] };
}
