/** What `bindings/wasm` exports. */

import type { EndReason, WindUpReason } from "../errors.js";
import type { KclExports } from "../kcl/messages.js";
import type { RecipeExports } from "../recipes/messages.js";
import type { Readings } from "../share/monitor.js";
import type { Row, Write } from "../store/types.js";
import type {
  Action,
  Call,
  Failure,
  Input,
  OpeningStep,
  Operation,
  Outcome,
  Reply,
  Request,
  Settings,
  Step,
} from "./messages.js";

/** Something that lives in the instance's memory. */
export interface Resource {
  free(): void;
}

/** A state machine that a pump can drive. */
export interface Machine<I, A> extends Resource {
  step(monotonic: number, wall: number, input: I | "tick"): Step<A>;
}

export interface WorkerMachine extends Machine<Input, Action> {
  id(): string;
  readings(monotonic: number, wall: number, lagMs: number | undefined): Readings;
}

export interface Opening extends Resource {
  first(): OpeningStep;
  responded(status: number, body: Uint8Array): OpeningStep;
  failed(error: Failure): OpeningStep;
}

export interface SqliteFormat {
  defaultScope: string;
  pageRows: number;
  inspect: string;
  configure: string;
  create: string;
  scan: string;
  get: string;
  put: string;
  delete: string;
}

export interface Core extends KclExports, RecipeExports {
  Worker: new (settings: Settings, seed: bigint) => WorkerMachine;
  idleReadings(): Readings;
  checkSettings(settings: Settings): void;
  describeEnd(reason: EndReason, key: string): string;
  describeWindUp(reason: WindUpReason, key: string): string;
  parsePosition(text: string): [sequence: string, subSequence: string];

  apply(row: Row | undefined, write: Write): Outcome;
  Conformance: new (seed: bigint) => Resource & { next(replies: Reply[]): Request[] };

  Opening: new (table: string) => Opening;
  dynamodbRender(table: string, request: Request): Call;
  dynamodbReadReply(table: string, operation: Operation, status: number, body: Uint8Array): Reply;
  dynamodbFailure(table: string, operation: Operation, code: string, detail: string): Failure;

  sqliteFormat(): SqliteFormat;
  sqliteInspect(path: string, applicationId: number, version: number, objects: number): boolean;
}
