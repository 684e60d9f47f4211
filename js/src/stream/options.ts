import {
  checkFlag,
  checkFunction,
  checkOptions,
  checkText,
  checkWholeNumber,
  isDate,
  wrongType,
} from "../base/arguments.js";
import { engine } from "../engine/index.js";
import type { Settings, Start, StreamSettings } from "../engine/messages.js";
import type { Given } from "../engine/module.js";
import { readOptions, type ShareOptions, WORKER_OPTIONS } from "../share/options.js";
import type { Store } from "../store/types.js";
import type { Lag, Notice } from "./events.js";

/** How a consumer is set up. */
export interface ConsumeOptions extends Omit<ShareOptions, "keys" | "maxAttempts" | "retry" | "progressTimeoutMs"> {
  /** Your `KinesisClient`, from version 3 of the AWS SDK. It is never changed or closed. */
  readonly client: { send(command: never, options?: never): unknown };
  /** A name or an ARN. An array, even of one, means KCL's multi-stream keys. A table has one kind of key or the other. */
  readonly stream: string | readonly string[];
  /** Reads with enhanced fan-out, as the consumer with this name or ARN. A name is registered if it is missing. */
  readonly fanOut?: string | undefined;
  /** Gives a shard's handler an empty batch whenever it has had none for this long, so that it can flush on time. */
  readonly idleIntervalMs?: number | undefined;
  /** Where the application begins; `oldest` by default. Once it has rows, they decide. */
  readonly from?: "oldest" | "latest" | Date | undefined;
  /** Leaves checkpoints to the handler, which then also gets a last batch. */
  readonly manualCheckpoints?: boolean | undefined;
  /** The most records in a batch; 10,000 by default. A batch should take less than the wind-up timeout. */
  readonly maxRecords?: number | undefined;
  /** How often a shard that has caught up is read; 1,000 by default, and at least 200. */
  readonly pollIntervalMs?: number | undefined;
  /** The least time between two reads of a shard, even of one that is behind; 200 by default. */
  readonly minReadIntervalMs?: number | undefined;
  /** The least time between two automatic checkpoints of a shard. By default every batch has one. */
  readonly checkpointIntervalMs?: number | undefined;
  /** Skips the parts of an aggregate that hash to another shard, as KCL does. Only the KPL sends those again. */
  readonly skipForeignParts?: boolean | undefined;
  /** Keeps a finished shard's row until the shard is past retention, and not only until its children have started. */
  readonly keepFinishedShards?: boolean | undefined;
  /** Balances by throughput: a shard weighs its kB a second, and at least 1. It needs `heartbeats`. */
  readonly weighByThroughput?: boolean | undefined;
  /** The most memory for records, over all shards; 64 MiB by default. One page is always allowed. */
  readonly maxBufferedBytes?: number | undefined;
  /** Gets every notice about the streams. Their words also go to the logger. */
  readonly onNotice?: ((notice: Notice) => unknown) | undefined;
  /** Gets each held shard's lag, about once per lease duration. */
  readonly onLag?: ((lag: Lag) => unknown) | undefined;
}

const NUMBERS = [
  "maxRecords",
  "pollIntervalMs",
  "minReadIntervalMs",
  "checkpointIntervalMs",
  "maxBufferedBytes",
  "idleIntervalMs",
] as const;
const OWN = [
  "client",
  "stream",
  "fanOut",
  "from",
  "manualCheckpoints",
  "skipForeignParts",
  "keepFinishedShards",
  "weighByThroughput",
  ...NUMBERS,
  "onNotice",
  "onLag",
];

/** Checks every option but the client, and returns those that the core takes. */
export function readConsumeOptions(
  given: unknown,
  store: Store,
  fixed: Partial<StreamSettings>,
): [Given<Settings>, Partial<StreamSettings>] {
  const options = checkOptions("the options", given, [...OWN, ...WORKER_OPTIONS]);
  const settings = readOptions(Object.fromEntries(WORKER_OPTIONS.map((name) => [name, options[name]])), store);
  const { stream, from = "oldest" } = options;
  for (const name of ["onNotice", "onLag"]) if (options[name] !== undefined) checkFunction(name, options[name]);

  const streams: Partial<StreamSettings> = {
    streams: Array.from(Array.isArray(stream) ? stream : [stream], (name) => checkText("stream", name)),
    multiStream: Array.isArray(stream),
    from: readStart(from),
    manualCheckpoints: checkFlag("manualCheckpoints", options.manualCheckpoints, false),
    skipForeignParts: checkFlag("skipForeignParts", options.skipForeignParts, false),
    keepFinishedShards: checkFlag("keepFinishedShards", options.keepFinishedShards, false),
    weighByThroughput: checkFlag("weighByThroughput", options.weighByThroughput, false),
    ...fixed,
  };
  if (options.fanOut !== undefined) streams.fanOut = checkText("fanOut", options.fanOut);
  for (const name of NUMBERS) {
    if (options[name] !== undefined) streams[name] = checkWholeNumber(name, options[name], "a whole number");
  }
  engine().checkRange((core) => core.checkStreams({ ...streams, worker: settings }));
  return [settings, streams];
}

function readStart(from: unknown): Start {
  if (from === "oldest" || from === "latest") return from;
  const time = isDate(from) ? from.getTime() : Number.NaN;
  if (time >= 0) return { time };
  throw wrongType("from", from, '"oldest", "latest" or a valid Date since 1970');
}
