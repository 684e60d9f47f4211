import { checkFunction, checkOptions, checkText, checkWholeNumber, wrongType } from "../arguments.js";
import { engine, Refusal } from "../engine/index.js";
import type { Settings } from "../engine/messages.js";
import { readOptions, type ShareOptions } from "../share/options.js";
import { connect, type Send } from "./client.js";
import { type ConsumerSettings, createMachine } from "./machine.js";
import type { Lag, Notice } from "./news.js";

/** How a consumer is set up. */
export interface ConsumeOptions extends Omit<ShareOptions, "keys"> {
  /** Your `KinesisClient`, from version 3 of the AWS SDK. It is never changed or closed. */
  readonly client: { send(command: never, options?: never): unknown };
  /** A name or an ARN. An array, even of one, means KCL's multi-stream keys. A table has one kind of key or the other. */
  readonly stream: string | readonly string[];
  /** Where the application begins; `oldest` by default. Once it has rows, they decide. */
  readonly from?: "oldest" | "latest" | Date | undefined;
  /** Leaves checkpoints to the handler, which then also gets a last batch. */
  readonly manualCheckpoints?: boolean | undefined;
  /** The most records in a batch; 10,000 by default. A batch should take less than the wind-up timeout. */
  readonly maxRecords?: number | undefined;
  /** How often a shard that has caught up is read; 1,000 by default, and at least 200. */
  readonly pollIntervalMs?: number | undefined;
  /** The most memory for records, over all shards; 64 MiB by default. One page is always allowed. */
  readonly maxBufferedBytes?: number | undefined;
  /** Gets every notice about the streams. Their words also go to the logger. */
  readonly onNotice?: ((notice: Notice) => unknown) | undefined;
  /** Gets each held shard's lag, about once per lease duration. */
  readonly onLag?: ((lag: Lag) => unknown) | undefined;
}

const NUMBERS = ["maxRecords", "pollIntervalMs", "maxBufferedBytes"] as const;
const OWN = ["client", "stream", "from", "manualCheckpoints", ...NUMBERS, "onNotice", "onLag"];
const SHARED = [
  "worker",
  "maxLeases",
  "leaseDurationMs",
  "windUpTimeoutMs",
  "leaveTimeoutMs",
  "kcl",
  "signal",
  "onEvent",
  "logger",
  "monitor",
];

/** Checks every option. Returns the settings of the worker and of the consumer, and the way to call Kinesis. */
export function readConsumeOptions(given: unknown): { settings: Settings; consumer: ConsumerSettings; send: Send } {
  const options = checkOptions("the options", given, [...OWN, ...SHARED]);
  const settings = readOptions(Object.fromEntries(SHARED.map((name) => [name, options[name]])));
  const { stream, from = "oldest", manualCheckpoints = false } = options;
  for (const name of ["onNotice", "onLag"]) if (options[name] !== undefined) checkFunction(name, options[name]);
  if (typeof manualCheckpoints !== "boolean") throw wrongType("manualCheckpoints", manualCheckpoints, "true or false");

  const consumer: ConsumerSettings = {
    streams: Array.from(Array.isArray(stream) ? stream : [stream], (name) => checkText("stream", name)),
    multiStream: Array.isArray(stream),
    from: readStart(from),
    manualCheckpoints,
    leaseDurationMs: settings.leaseDurationMs,
  };
  for (const name of NUMBERS) {
    if (options[name] !== undefined) consumer[name] = checkWholeNumber(name, options[name], "a whole number");
  }
  try {
    engine().call((core) => createMachine(core, consumer, 0n).free());
  } catch (error) {
    throw error instanceof Refusal ? new RangeError(error.message) : error;
  }
  return { settings, consumer, send: connect(options.client) };
}

function readStart(from: unknown): ConsumerSettings["from"] {
  if (from === "oldest" || from === "latest") return from;
  // Unlike `instanceof`, this knows a date from another realm.
  const time = Object.prototype.toString.call(from) === "[object Date]" ? Number(from) : Number.NaN;
  if (time >= 0) return time;
  throw wrongType("from", from, '"oldest", "latest" or a valid Date since 1970');
}
