export type { EndReason, StoreErrorKind, WindUpReason } from "./errors.js";
export { LeaseLost, ProgressRefused, StoreError, WindUp } from "./errors.js";
export type { Level, Logger, Problem, WorkerEvent } from "./host/events.js";
export type { Hold, Position, Prepared } from "./share/hold.js";
export { share } from "./share/index.js";
export type { Key, KeyList, ShareOptions } from "./share/options.js";
export type { Handler } from "./share/worker.js";
export { memory } from "./store/memory.js";
export type { Store } from "./store/types.js";
