/** What an application can read of a scheduler. All times are the store's. */

import type * as core from "../engine/messages.js";
import { type When, writeWhen } from "./when.js";

/** A key at one moment. */
export interface KeyInfo {
  /** Its name. */
  readonly key: string;
  /** A key is `failed` once it has used up `maxAttempts`. That and `paused` last until it is resumed. */
  readonly state: "asleep" | "due" | "running" | "retrying" | "failed" | "paused";
  /** When it is next due, or since when it has been. */
  readonly nextAt: Date | undefined;
  /** Its timer. */
  readonly when: When | undefined;
  /** Its last checkpoint. */
  readonly cursor: string | undefined;
  /** The runs that have begun since one completed. */
  readonly attempts: number;
  /** The id of the worker that runs it. */
  readonly holder: string | undefined;
  /** The last run that has ended. */
  readonly lastRun: LastRun | undefined;
}

/** How a key's last run ended. */
export interface LastRun {
  /** When. */
  readonly at: Date;
  /** A run is `interrupted` by a wind-up or an outage, which is no attempt. */
  readonly outcome: "completed" | "failed" | "interrupted";
  /** After a failure: its type and code, or with `storeErrorText` the start of its text, with its time and its worker. */
  readonly error: string | undefined;
}

/** A scheduler at one moment. Keys that sleep are not counted, since that would cost a pass over all of them. */
export interface SchedulerStatus extends Readonly<Record<"due" | "running" | "retrying" | "failed" | "paused", Group>> {
  /** That moment. */
  readonly time: Date;
  /** The sleeping key that is due next. */
  readonly next: Entry | undefined;
  /** What is wrong, the worst first. */
  readonly findings: readonly Finding[];
}

/** The keys in one state. */
export interface Group {
  /** How many there are. */
  readonly count: number;
  /** The first 20, the oldest first. */
  readonly keys: readonly Entry[];
}

/** One key in a status. */
export interface Entry {
  /** Its name. */
  readonly key: string;
  /** When it is due or will be retried, since when it is given up or paused, or by when its holder should renew. */
  readonly at: Date;
  /** The runs that have begun since one completed. */
  readonly attempts: number;
  /** The id of the worker that runs it. */
  readonly holder: string | undefined;
  /** Why its last run failed. */
  readonly error: string | undefined;
}

/** Something that is wrong with a scheduler. */
export interface Finding {
  /** `unserved`, `expired`, `failed`, `backlog`, `failing` or `paused`. */
  readonly kind: string;
  /** It is an `error` if some work is not being done. */
  readonly severity: "error" | "warning" | "note";
  /** What is wrong. */
  readonly message: string;
  /** What to do. */
  readonly remedy: string;
  /** Some of the keys concerned. */
  readonly keys: readonly string[];
}

export function toKeyInfo({ key, state, nextAtMs, when, cursor, attempts, holder, lastRun }: core.KeyInfo): KeyInfo {
  return {
    key,
    state,
    nextAt: nextAtMs === null ? undefined : new Date(nextAtMs),
    when: when ? writeWhen(when) : undefined,
    cursor: cursor ?? undefined,
    attempts,
    holder: holder ?? undefined,
    lastRun: lastRun
      ? { at: new Date(lastRun.atMs), outcome: lastRun.outcome, error: lastRun.error ?? undefined }
      : undefined,
  };
}

function toEntry({ key, atMs, attempts, holder, error }: core.SchedulerEntry): Entry {
  return { key, at: new Date(atMs), attempts, holder: holder ?? undefined, error: error ?? undefined };
}

export function toStatus(status: core.SchedulerStatus): SchedulerStatus {
  const group = ({ count, keys }: core.SchedulerGroup): Group => ({ count, keys: keys.map(toEntry) });
  return {
    time: new Date(status.timeMs),
    due: group(status.due),
    running: group(status.running),
    retrying: group(status.retrying),
    failed: group(status.failed),
    paused: group(status.paused),
    next: status.next ? toEntry(status.next) : undefined,
    findings: status.findings,
  };
}
