/** The WASM module of this store, which is apart from the main one. */

import { source } from "#postgres";
import { instantiate } from "../../wasm/postgres/glue.js";
import { Engine } from "../engine/index.js";
import { Loader } from "../engine/loader.js";
import type * as core from "../engine/messages.js";

/** The names of a PostgreSQL store, and whether its worker rows are meant. */
export type PostgresPlace = [names: Partial<Record<"schema" | "table" | "scope", string>>, isOfWorkers: boolean];
/** The first column of a statement's last row, or why there is none. */
export type PostgresOutcome = string | core.PostgresFault;

type Limits = Record<"connectMs" | "hastyMs" | "answerMs" | "graceMs" | "warningMs" | "partingMs", number>;

/** What `bindings/postgres` exports. */
interface Exports {
  postgresLimits(): [mostRequests: number, limits: Limits];
  postgresTagged(text: string, tag: bigint): string;
  postgresCancel(tag: bigint): core.Statement;
  postgresWhatHeldUp(answer: string): string | null;
  postgresIsAnswer(outcome: PostgresOutcome): boolean;
  postgresListPublications(place: PostgresPlace): core.Statement;
  postgresPublished(place: PostgresPlace, outcome: PostgresOutcome): string | null;
  postgresSchema(place: PostgresPlace, role: string): string;
  postgresCheckScope(place: PostgresPlace): void;
  postgresListScopes(place: PostgresPlace): core.Statement | null;
  postgresOnlyScope(place: PostgresPlace, outcome: PostgresOutcome): string;
  postgresInspect(place: PostgresPlace): core.Statement;
  postgresInspected(place: PostgresPlace, outcome: PostgresOutcome, creates: boolean): core.Statement | null;
  postgresCreated(place: PostgresPlace, outcome: PostgresOutcome, tries: number): string | null;
  postgresCall(place: PostgresPlace, requests: core.Request[]): core.Statement;
  postgresReplies(place: PostgresPlace, requests: core.Request[], outcome: PostgresOutcome): core.Reply[];
  postgresCheckpoint(
    place: PostgresPlace,
    key: string,
    token: bigint,
    isShard: boolean,
    link: object | undefined,
  ): string;
  postgresFailTransaction(): string;
  postgresCheckpointFailed(key: string, fault: core.PostgresFault): core.SaveError | null;
}

const loader = new Loader(source, "leasekit/postgres.wasm");
let current: Engine<Exports> | undefined;

/**
 * Supplies the compiled `leasekit/postgres.wasm`. Call it only where compiling WASM from bytes is forbidden and the
 * bundler sets neither the `workerd` nor the `edge-light` condition.
 */
export function init(module: object): void {
  loader.supply(module);
}

/** The time limits of a connection. */
export function limits(): Limits {
  return engine().call((core) => core.postgresLimits())[1];
}

export function engine(): Engine<Exports> {
  if (!current || current.hasFailed) current = new Engine(instantiate(loader.load()) as Exports);
  return current;
}
