/** What `bindings/wasm` exports. */

import type * as core from "./messages.js";

/** Something that lives in the instance's memory. */
export interface Resource {
  free(): void;
}

/** A state machine that the driver can run. */
export interface Machine<I, A> extends Resource {
  step(monotonic: number, wall: number, input: I | "tick"): core.Step<A>;
}

/** A machine that talks to a store in rounds, and ends with an output or an error. */
export type Rounds<R, O, E> = Machine<core.RoundsInput, core.RoundsAction<R, O, E>>;

/** Settings, of which any member at any depth may be left out. */
export type Given<T> = T extends readonly (infer M)[] ? readonly Given<M>[] : { [K in keyof T]?: Given<T[K]> };

export type Labels = [name: string, value: string][];
export type Readings = [snapshot: core.Snapshot, metrics: core.Metric[]];

export interface WorkerMachine extends Machine<core.Input, core.Action> {
  readings(monotonic: number, wall: number): Readings;
  heldKeys(monotonic: number, wall: number): string[];
  holderOf(monotonic: number, wall: number, key: string): core.Holder | null;
}

export interface DirectoryMachine extends Rounds<core.DirectoryReport, null, core.Failure> {
  holderOf(key: string): core.Holder | null;
  holderIn(buckets: number, text: string): core.Holder | null;
}

export type KclRounds = Rounds<null, core.Answer, core.LeasingError>;

export interface TakerMachine extends KclRounds {
  restart(): void;
  leases(): core.Lease[];
}

export type Verdict = [
  expired: boolean,
  available: boolean,
  shutdownRequested: boolean,
  blocked: boolean,
  eligible: boolean,
  actualOwner: string | null,
];

export type SqliteFormat = Record<"pageRows" | "writesPerCommit" | "lockTimeoutMs", number> &
  Record<"defaultScope" | "inspect" | "configure" | "create" | "scan" | "get" | "put" | "delete", string>;

export interface Core {
  Worker: new (settings: Given<core.Settings>, seed: bigint) => WorkerMachine;
  idleReadings(): Readings;
  prometheus(workers: [values: (number | null)[], labels: Labels][]): string;
  monitorReused(): string;
  noWorkerRows(): string;
  checkSettings(settings: Given<core.Settings>): core.Restart;
  checkLoad(load: number, hasHeartbeats: boolean): void;
  checkDelivered(position: string, delivered: string | null): void;
  describeWindUp(reason: core.WindUpReason, key: string): string;
  parsePosition(text: string): [sequence: string, subSequence: string];

  Directory: { start(): DirectoryMachine };
  bucketKeys(count: number): string[];
  bucketOf(count: number, text: string): string;

  Contender: new (settings: Given<core.TurnSettings>, seed: bigint) => Machine<core.TurnInput, core.TurnAction>;
  checkContender(settings: Given<core.TurnSettings>): void;
  parseSpan(text: string): number;
  turnCondition(): [keyAttribute: string, condition: string];

  apply(row: core.Row | undefined, write: core.Write): core.Outcome;
  reopening(
    error: core.Failure,
    failures: number,
    leftMs: number | undefined,
  ): { pauseMs: number; warning: string | null } | null;
  openingLimit(): [leastMs: number, late: core.Failure, firstMs: number];
  checkScope(scope: string): void;
  workersTable(leaseTable: string): string;
  Conformance: new (seed: bigint) => Rounds<null, null, string>;

  Opening: new (
    table: string,
    creates: boolean,
    region: string | undefined,
    home: string | undefined,
  ) => Rounds<null, string | null, core.Failure>;
  dynamodbRender(table: string, request: core.Request): core.Call;
  dynamodbReadReply(table: string, operation: core.Operation, status: number, body: Uint8Array): core.Reply;
  dynamodbFailure(table: string, operation: core.Operation, code: string, detail: string): core.Failure;

  sqliteFormat(): SqliteFormat;
  sqliteInspect(path: string, applicationId: number, version: number, objects: number): boolean;
  sqliteCreated(path: string): string;
  sqliteCheckVersion(version: string): void;
  sqliteIsBusy(code: string): boolean;
  sqliteFailure(path: string, code: string, detail: string): core.Failure;

  kclNew(key: string, stream: string | undefined): core.Lease;
  kclJudge(lease: core.Lease, durationMs: number, nowMs: number): Verdict;
  kclUpdate(lease: core.Lease, other: core.Lease): core.Lease;
  kclCopy(lease: core.Lease): core.Lease;
  kclEquals(lease: core.Lease, other: core.Lease): boolean;
  kclCheckHashRange(lease: core.Lease, other: core.Lease): void;
  Job: new (task: core.Task, seed: bigint) => KclRounds;
  Taker: new (settings: Given<core.TakerSettings>, seed: bigint) => TakerMachine;
}
