/** The operator's own WASM module, and the running of its jobs. */

import { source } from "#operate";
import { instantiate } from "../../wasm/operate/glue.js";
import { StoreError } from "../base/errors.js";
import { throwIfAborted } from "../base/platform.js";
import { Engine, Refusal, randomSeed } from "../engine/instance.js";
import { Loader } from "../engine/loader.js";
import type { Job, OperateModule, OperatorError, Request } from "../engine/messages.js";
import { carryOut, route, withOpenStore, workerRowsOf } from "../store/requests.js";
import { runRounds } from "../store/rounds.js";
import type { Row, Store } from "../store/types.js";
import type { Status } from "./reports.js";

/** The table does not allow what was asked. Nothing has been written. */
export class Refused extends Error {
  override readonly name = "Refused";
}

type Report =
  { type: "progress"; message: string } | { type: "save"; lines: string } | { type: "frame"; status: Status };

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
function instance(): Engine<OperateModule> {
  return new Engine(instantiate(loader.load()));
}

export function judge<T>(rows: readonly Row[], diagnoses: boolean): T {
  return instance().call((core) => (diagnoses ? core.diagnosisOfRows(rows) : core.statusOfRows(rows))) as T;
}

/** Most fleets have no worker rows. If their table matters, the first request for it says what is wrong. */
function optional(table: Store | undefined): Pick<Store, "open" | "close"> {
  let isOpen = false;
  return {
    open: async (options) => {
      try {
        await table?.open?.(options);
        isOpen = true;
      } catch {}
    },
    close: async () => (isOpen ? table?.close?.() : undefined),
  };
}

async function scopeOf(store: Store, signal: AbortSignal | undefined): Promise<Store> {
  try {
    return (await store.findScope?.({ signal })) ?? store;
  } catch (error) {
    throwIfAborted(signal);
    throw error instanceof StoreError && error.kind === "invalid" ? new RangeError(error.message) : error;
  }
}

/** A listener that throws cancels the job, and its error is thrown once the handoffs have been taken back. */
export async function run<T>(store: Store, job: Job, settings: object, listeners: Listeners): Promise<T> {
  const { signal, onProgress, saveUndo, onFrame } = listeners;
  const [engine, seed, cancel] = [instance(), randomSeed(), new AbortController()];
  let failure: { error: unknown } | undefined;

  async function report(given: unknown): Promise<void> {
    const news = given as Report;
    try {
      if (news.type === "progress") await onProgress?.(news.message);
      if (news.type === "save") await saveUndo?.(news.lines);
      if (news.type === "frame") await onFrame?.(news.status);
    } catch (error) {
      failure ??= { error };
      cancel.abort();
    }
  }
  function toError(error: OperatorError): unknown {
    if (error === "cancelled") return signal?.reason;
    if ("store" in error) return new StoreError(error.store.kind, error.store.message);
    return "refused" in error ? new Refused(error.refused) : new RangeError(error.invalid);
  }

  signal?.addEventListener("abort", () => cancel.abort(), { signal: cancel.signal });
  try {
    const ownWorkers = workerRowsOf(store);
    const operation = { job, settings: { ...settings, workerRows: !!ownWorkers } };
    const operator = engine.call((core) => core.start("operator", operation, seed));
    const withWorkers = async () => {
      const leases = await scopeOf(store, signal);
      const workers = leases === store ? ownWorkers : workerRowsOf(leases);
      const send = (request: Request, signal: AbortSignal) => carryOut(...route(leases, workers, request), signal);
      const work = () => runRounds(engine, operator, { send, toError, report, cancel: cancel.signal });
      return withOpenStore(optional(workers), signal, work, { create: false });
    };
    const output = await withOpenStore(store, signal, withWorkers, { create: false });
    if (!failure) return output as T;
  } catch (error) {
    failure ??= { error: error instanceof Refusal ? new RangeError(error.message) : error };
  } finally {
    cancel.abort();
  }
  throw failure.error;
}
