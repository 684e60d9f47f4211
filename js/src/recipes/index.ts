export type { Backend } from "./backend.js";
export { type Election, election, type Leader, type Leadership } from "./election.js";
export { ElectionClosed, PublishRefused, Suspended, WaitTimedOut } from "./errors.js";
export { type Lock, lock, type SemaphoreOptions } from "./lock.js";
export { type OnceOptions, type OnceOutcome, once } from "./once.js";
export type { ConnectionState, ElectionOptions, LockOptions, WaitOptions } from "./options.js";
export type { Run } from "./run.js";
export type { ConditionCheck, Turn } from "./turn.js";
