/** The operator's own WASM module, and the loop that carries out its steps. */

import { source } from "#operate";
import { instantiate } from "../../wasm/operate/glue.js";
import { explain } from "../arguments.js";
import { randomSeed } from "../engine/index.js";
import { Loader } from "../engine/loader.js";
import type { Reply, Request } from "../engine/messages.js";
import { StoreError, type StoreErrorKind } from "../errors.js";
import { carryOut, withOpenStore } from "../host/requests.js";
import { now, sleep, withTimeout } from "../host/time.js";
import type { Row, Store } from "../store/types.js";
import type { Status } from "./reports.js";

/** The table does not allow what was asked. Nothing has been written. */
export class Refused extends Error {
  override readonly name = "Refused";
}

type Step =
  | { type: "wait"; durationMs: number }
  | { type: "progress"; message: string }
  | { type: "save"; lines: string }
  | { type: "frame"; status: Status }
  | { type: "done"; report: unknown };

/** What `bindings/operate` exports. */
interface Exports {
  Operator: new (
    job: unknown,
    settings: object,
    seed: bigint,
  ) => {
    next(monotonic: number, wall: number, replies: (Reply | null)[]): string | [Request[], timeoutMs: number];
    cancel(): void;
    free(): void;
  };
  judge(rows: readonly Row[], diagnoses: boolean): string;
}

export interface Listeners {
  signal?: AbortSignal | undefined;
  onProgress?: ((message: string) => unknown) | undefined;
  saveUndo?: ((lines: string) => unknown) | undefined;
  onFrame?: ((status: Status) => unknown) | undefined;
}

const loader = new Loader(source, "leasekit/operate.wasm");

/**
 * Supplies the compiled `leasekit/operate.wasm`. Call it only where compiling WASM from bytes is forbidden and the
 * bundler sets neither the `workerd` nor the `edge-light` condition.
 */
export function init(module: object): void {
  loader.supply(module);
}

/** Each job has an instance of its own, whose memory goes with it. */
function instance(): Exports {
  return instantiate(loader.load()) as Exports;
}

function call<T>(use: () => T, signal?: AbortSignal): T {
  try {
    return use();
  } catch (cause) {
    if (!Array.isArray(cause)) throw new Error(`the WASM engine failed: ${explain(cause)}`, { cause });
    const [type, message, kind] = cause as [string, string, StoreErrorKind];
    if (type === "store") throw new StoreError(kind, message);
    if (type === "cancelled") signal?.throwIfAborted();
    throw type === "refused" ? new Refused(message) : new RangeError(message);
  }
}

export function judge<T>(rows: readonly Row[], diagnoses: boolean): T {
  const exports = instance();
  return JSON.parse(call(() => exports.judge(rows, diagnoses)));
}

/** A listener that throws cancels the job, and its error is thrown once the handoffs have been taken back. */
export async function run<T>(store: Store, job: unknown, settings: object, listeners: Listeners): Promise<T> {
  const { signal, onProgress, saveUndo, onFrame } = listeners;
  const { Operator } = instance();
  const operator = call(() => new Operator(job, settings, randomSeed()));
  let failure: { error: unknown } | undefined;

  const send = (request: Request, timeoutMs: number): Promise<Reply | null> =>
    withTimeout(timeoutMs, undefined, (limited) => carryOut(store, request, limited)).catch(() => null);

  async function work(): Promise<T> {
    for (let replies: (Reply | null)[] = []; ; ) {
      if (failure || signal?.aborted) call(() => operator.cancel());
      const { monotonic, wall } = now();
      const next = call(() => operator.next(monotonic, wall, replies), signal);
      if (typeof next !== "string") {
        replies = await Promise.all(next[0].map((request) => send(request, next[1])));
        continue;
      }
      const step: Step = JSON.parse(next);
      replies = [];
      try {
        if (step.type === "done") return step.report as T;
        if (step.type === "wait") await sleep(step.durationMs, signal).catch(() => {});
        if (step.type === "progress") await onProgress?.(step.message);
        if (step.type === "save") await saveUndo?.(step.lines);
        if (step.type === "frame") await onFrame?.(step.status);
      } catch (error) {
        failure ??= { error };
      }
    }
  }

  try {
    const report = await withOpenStore(store, signal, work, { create: false });
    if (!failure) return report;
  } catch (error) {
    failure ??= { error };
  }
  throw failure.error;
}
