import { checkLimit, checkText, isObject, wrongType } from "../base/arguments.js";
import type { Holder } from "../base/holder.js";
import { engine } from "../engine/index.js";
import { Feed } from "./feed.js";

type Labels = [name: string, value: string][];

/** How often something happened, and how long it took in all. */
export interface Durations {
  /** How often. */
  readonly count: number;
  /** How long. */
  readonly totalMs: number;
}

/** How some durations are spread. */
export interface Histogram {
  /** How many were within 10 ms, 100 ms, 1 s, 10 s, a minute, ten minutes and an hour, and how many there are. */
  readonly buckets: readonly number[];
  /** Their sum. */
  readonly totalMs: number;
}

/** How a worker is at one moment. Later versions may add members and states. */
export interface Snapshot {
  /** Its id, as it appears in the table. */
  readonly worker: string | null;
  /** Whether it is working, draining or leaving. A worker that holds nothing can be healthy. */
  readonly healthy: boolean;
  /** Whether it has listed its keys and read the table, and its store answers. */
  readonly ready: boolean;
  /** False only if a restart would help: it has ended, or it or one of its handlers is stuck. */
  readonly live: boolean;
  /**
   * It is `cutOff` when the store keeps failing, `stalled` while the event loop is late in running it, and `failing`
   * when all its work keeps failing.
   */
  readonly state: "starting" | "working" | "leaving" | "draining" | "cutOff" | "stalled" | "failing" | "stopped";
  /** Its valid holds. */
  readonly held: number;
  /** The sum of their stored weights. */
  readonly load: number;
  /** The leases that could run and have no holder. This and the next three are as the worker last saw them. */
  readonly unowned: number;
  /** The leases whose holder has stopped renewing. */
  readonly expired: number;
  /** The leases that wait for a parent. */
  readonly blocked: number;
  /** The workers that have leases, and this one. */
  readonly workers: number;
  /** How many leases of an even share `maxLeases` keeps it from taking. */
  readonly spillover: number;
  /** How long ago its last complete scan ended. */
  readonly scanAgeMs: number | null;
  /** How far the slowest of its Kinesis shards is behind, or how late a scheduler's latest run began. */
  readonly lagMs: number | null;
  /** The keys of the whole fleet whose last try has failed, as the worker last saw them. */
  readonly failing: number;
  /** How long a scheduler's oldest due key had waited when the worker last looked. */
  readonly oldestDueMs: number | null;
  /** What it has done since it started. */
  readonly counts: {
    /** Holds that started. */
    readonly acquired: number;
    /** Holds that ended while their handler still ran. */
    readonly lost: number;
    /** Times that it was stalled. */
    readonly stalls: number;
    /** Times that it went through its keys to plan. With heartbeats, that stands still while the fleet is at rest. */
    readonly plans: number;
    /** Its requests to the store that were answered or timed out. `watch` and `heartbeat` are for the worker rows. */
    readonly requests: Readonly<
      Record<"scan" | "get" | "create" | "claim" | "renew" | "handoff" | "release" | "watch" | "heartbeat", number>
    >;
    /** Those that the store throttled. */
    readonly throttled: number;
    /** Those that failed otherwise. */
    readonly failed: number;
    /** Confirmed renewals and checkpoints, from request to reply. */
    readonly renewals: Durations;
    /** Leases that it asked another worker for, from the request to the claim. */
    readonly handoffs: Durations;
    /** Handlers of keys, listings of keys, batches of records and reads of shards that failed. */
    readonly failures: Readonly<Record<"handler" | "listing" | "batch" | "read", number>>;
    /** How its handlers' runs have ended. */
    readonly runs: Readonly<Record<"completed" | "failed" | "interrupted", number>>;
    /** How long they took. */
    readonly runDurations: Histogram;
    /** How long after they were due a scheduler's runs began. */
    readonly runLateness: Histogram;
  };
}

/** One reading. Readings of one name come together, and differ in their `kind`. */
export interface Metric {
  /** In the style of Prometheus. */
  readonly name: string;
  /** What it measures. */
  readonly help: string;
  /** Whether it only ever rises while the worker runs. Otherwise it is a gauge. */
  readonly isCounter: boolean;
  /** The value of its one label, `kind`, if it has that. For a histogram's bucket it is the upper bound. */
  readonly kind: string | null;
  /** The reading; `null` while there is none. */
  readonly value: number | null;
}

const feeds = new WeakMap<object, Feed>();

export function feedOf(monitor: unknown): Feed | undefined {
  return feeds.get(monitor as object);
}

/**
 * Shows how one worker is and who holds what, and steers that worker. Pass it as the option `monitor`. It makes no request.
 *
 * @example
 * const monitor = new Monitor();
 * createServer((_, response) => response.end(monitor.prometheus())).listen(9464);
 * await share(store, { keys, monitor }, handler);
 */
export class Monitor {
  readonly #feed = new Feed();

  constructor() {
    feeds.set(this, this.#feed);
  }

  /** How the worker is now. Before it starts and after it stops, its state is `stopped`. */
  snapshot(): Snapshot {
    return this.#readings()[0];
  }

  /** Every metric. The list always has the same entries. */
  metrics(): Metric[] {
    return this.#readings()[1];
  }

  /** The metrics in the text format that Prometheus scrapes, with `labels` on every line. */
  prometheus(options: { readonly labels?: Readonly<Record<string, string>> | undefined } = {}): string {
    // It is often given as a callback, and then gets arguments that are not meant for it.
    return Monitor.prometheus([{ monitor: this, labels: options?.labels }]);
  }

  /**
   * One text for the workers of a process, each with the labels that tell it apart. Texts cannot be joined, because
   * Prometheus wants the lines of one metric together.
   *
   * @example
   * Monitor.prometheus([{ monitor: billing, labels: { fleet: "billing" } }, { monitor: mail, labels: { fleet: "mail" } }]);
   */
  static prometheus(
    workers: readonly { readonly monitor: Monitor; readonly labels?: Readonly<Record<string, string>> | undefined }[],
  ): string {
    const wanted = '{ monitor, labels: { fleet: "billing" } }';
    if (!Array.isArray(workers)) throw wrongType("the workers", workers, `an array of ${wanted}`);
    const series = Array.from(workers, (worker, index): [(number | null)[], Labels] => {
      if (!feedOf(worker?.monitor)) throw wrongType(`workers[${index}]`, worker, wanted);
      return [(worker.monitor as Monitor).metrics().map(({ value }) => value), checkLabels(worker.labels ?? {})];
    });
    return engine().checkRange((core) => core.prometheus(series));
  }

  /** The keys on which the worker has a valid hold now, in no particular order. */
  heldKeys(): string[] {
    return this.#feed.read((machine, time) => machine.heldKeys(time)) ?? [];
  }

  /** Who holds `key`, as the worker last saw it. It is a hint, so whoever gets a request must check its own hold. */
  holderOf(key: string): Holder | undefined {
    checkText("the key", key);
    return this.#feed.read((machine, time) => machine.holderOf(time, key)) ?? undefined;
  }

  /** Makes the worker call its `keys` function now, and start the keys that are new. */
  refreshKeys(): void {
    this.#feed.order({ refreshKeys: {} });
  }

  /** Makes the worker hand every lease over, and stay up and healthy. It is done when `heldKeys()` is empty. */
  drain(): void {
    this.#feed.order({ drain: { on: true } });
  }

  /** Ends a drain, so that the worker takes its share again. */
  undrain(): void {
    this.#feed.order({ drain: { on: false } });
  }

  /** Changes the most leases that the worker holds; `undefined` is no limit. It hands over what is above that. */
  setMaxLeases(maxLeases: number | undefined): void {
    const most = maxLeases === undefined ? null : checkLimit("maxLeases", maxLeases);
    engine().checkRange((core) => core.checkSettings({ maxLeases: most }));
    this.#feed.order({ setMaxLeases: { most } });
  }

  #readings(): [Snapshot, Metric[]] {
    const readings = this.#feed.read((machine, time) => machine.readings(time));
    return readings ?? engine().call((core) => core.idleReadings(this.#feed.hasRun));
  }
}

function checkLabels(labels: unknown): Labels {
  if (!isObject(labels) || Symbol.iterator in labels) {
    throw wrongType("labels", labels, 'a plain object, such as { fleet: "billing" }');
  }
  return Object.entries(labels).map(([name, value]) => [name, checkText(`labels.${name}`, value)]);
}
