import { isObject } from "./arguments.js";

/** How much an event matters: `warn` is something that a person may need to look at. */
export type Level = "info" | "warn";

/** Why a row cannot be used. */
export interface Problem {
  /** The row's key, or empty if even that is unreadable. */
  readonly key: string;
  /** The attribute at fault. */
  readonly attribute: string;
  /** What is wrong. */
  readonly message: string;
}

/** Where the words of events go. `console` and most logging libraries fit. */
export interface Logger {
  /** Gets each event of level `warn`. */
  warn(message: string): void;
  /** Gets the other events, if it is there. */
  info?(message: string): void;
}

/** Node queues what a full pipe does not take, without any limit of its own. */
const MOST_QUEUED_BYTES = 1 << 20;
let dropped = 0;

function print(message: string): void {
  if ((globalThis.process?.stderr?.writableLength ?? 0) > MOST_QUEUED_BYTES) {
    dropped++;
    return;
  }
  if (dropped > 0) console.warn(`leasekit: dropped ${dropped} lines of the log, because standard error was not read`);
  dropped = 0;
  console.warn(`leasekit: ${message}`);
}

export const DEFAULT_LOGGER: Logger = { warn: print };

/** For a store's `open`. By default it prints both levels, since a table that was created may be a mistake. */
export function openingLogger(logger: Logger = { warn: print, info: print }): Logger {
  const tell = (level: Level) => (message: string) =>
    catchListener(
      () => logger[level]?.(message),
      () => print(message),
    );
  return { warn: tell("warn"), info: tell("info") };
}

/** Runs a callback at once, and catches what it throws or rejects with. */
export function catchListener(callback: () => unknown, onError: (error: unknown) => void): void {
  (async () => callback())().catch(onError);
}

/** A stack without its first lines, which repeat the error's message unescaped. */
export function frames(error: unknown): string {
  try {
    const stack = isObject(error) && typeof error.stack === "string" ? error.stack : "";
    return stack.match(/\n {4}at [^\p{Cc}]*/gu)?.join("") ?? "";
  } catch {
    return "";
  }
}
