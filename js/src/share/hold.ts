import { checkText, explain, isBytes, wrongType } from "../base/arguments.js";
import { CheckpointRefused, type LeaseLost } from "../base/errors.js";
import { engine } from "../engine/index.js";
import type { Grant, Progress } from "../engine/messages.js";
import type { Validity } from "./validity.js";

/** A place in a Kinesis shard. */
export interface Position {
  /** The digits of a sequence number, or `TRIM_HORIZON`, `LATEST` or `AT_TIMESTAMP`. */
  readonly sequence: string;
  /** The index inside an aggregated record. */
  readonly subSequence: bigint;
}

/** The first phase of a two-phase checkpoint. */
export interface Prepared {
  /** What the second phase was going to store. */
  readonly cursor: string;
  /** The bytes that were stored with it. */
  readonly state: Uint8Array | undefined;
}

/**
 * One worker's hold on one key, from the claim until it ends. An ended hold never resumes.
 *
 * `checkpoint`, `prepare` and `finish` resolve once the store has acknowledged them. They reject with `LeaseLost`
 * when the hold is over, and with `CheckpointRefused` when what they were given cannot be stored.
 */
export interface Hold {
  /** The unit of work. */
  readonly key: string;
  /** The fencing token: larger than that of every earlier hold on this key. */
  readonly token: bigint;
  /** The last checkpoint when this hold began, or `undefined` if there was none. */
  readonly cursor: string | undefined;
  /** The same checkpoint in parts, if the lease is a Kinesis shard. */
  readonly position: Position | undefined;
  /** A checkpoint that an earlier holder prepared and did not commit. */
  readonly prepared: Prepared | undefined;
  /** Aborts when the handler should return. Its reason is a `WindUp`, or a `LeaseLost` if the hold is already over. */
  readonly signal: AbortSignal;
  /** Whether the hold is valid at this moment. It reads the clocks each time, and once false it stays false. */
  readonly held: boolean;
  /** The milliseconds for which the hold stays valid if no further renewal is confirmed. It is 0 once the hold is over. */
  readonly remaining: number;
  /** When that is, on the clock of `performance.now()`. Renewals move it later, and a wind-up can move it earlier. */
  readonly deadline: number;
  /** Resolves when the hold is over, with why. It never rejects. */
  readonly ended: Promise<LeaseLost>;
  /** Stores where work resumes, and drops any prepared checkpoint. A shard takes `SEQUENCE` or `SEQUENCE:SUB`. */
  checkpoint(cursor: string): Promise<void>;
  /** Stores the first phase of a checkpoint. The next holder is told of it, but resumes from the last checkpoint. */
  prepare(cursor: string, state?: Uint8Array): Promise<void>;
  /** Marks the work as done for good. This ends the hold, and unblocks the keys that wait for this one. */
  finish(): Promise<void>;
  /**
   * Says how much work this key is from now on, from 0 to 1,000,000,000, in a unit that all keys share. It makes no
   * request: the worker smooths it, and stores it as the key's weight when it has changed. It needs `heartbeats`.
   */
  reportLoad(load: number): void;
  /** Says that the handler is alive, for `progressTimeoutMs`. It makes no request. */
  alive(): void;
}

/** What a hold's methods call. */
export interface Keeper {
  save(progress: Progress): Promise<void>;
  report(load: number): void;
  alive(): void;
  /** Resolves when the handler may go on. */
  resume(): Promise<void>;
}

const VALIDITY = Symbol("validity");

type Live = "signal" | "held" | "remaining" | "deadline" | "ended";

const live = <T>(read: (validity: Validity) => T): TypedPropertyDescriptor<T> => ({
  enumerable: true,
  configurable: true,
  get(this: { [VALIDITY]: Validity }) {
    return read(this[VALIDITY]);
  },
});

/** They are each hold's own members, so that a copy has them. Getters that all holds share keep those small. */
const LIVE: { [K in Live]: TypedPropertyDescriptor<Hold[K]> } = {
  signal: live((validity) => validity.signal),
  held: live((validity) => validity.isHeld()),
  remaining: live((validity) => validity.remaining()),
  deadline: live((validity) => validity.deadline),
  ended: live((validity) => validity.whenEnded),
};

/** What a handler gets. Its methods need no `this`, so they can be destructured. */
export function createHold(grant: Grant, validity: Validity, keeper: Keeper): Hold {
  const { key, cursor, prepared } = grant;
  const fixed: Omit<Hold, Live> = {
    key,
    token: BigInt(grant.token),
    cursor: cursor ?? undefined,
    position: grant.isShard && cursor !== null ? parsePosition(cursor) : undefined,
    prepared: prepared ? { cursor: prepared.cursor, state: prepared.state ?? undefined } : undefined,
    checkpoint: (text) => save(key, keeper, () => ({ checkpoint: checkText("the cursor", text) })),
    prepare: (text, state) =>
      save(key, keeper, () => ({ prepare: { cursor: checkText("the cursor", text), state: copy(state) } })),
    finish: () => save(key, keeper, () => "finish"),
    alive: () => keeper.alive(),
    reportLoad: (load) => {
      if (typeof load !== "number") throw wrongType("the load", load, "a number");
      keeper.report(load);
    },
  };
  return Object.defineProperties(Object.assign(fixed, { [VALIDITY]: validity }), LIVE) as unknown as Hold;
}

async function save(key: string, keeper: Keeper, describe: () => Progress): Promise<void> {
  try {
    await keeper.save(refuseIfThrown(key, describe));
  } finally {
    // Handlers whose checkpoints are answered together, or without a store call, must not starve the renewals.
    await keeper.resume();
  }
}

function refuseIfThrown(key: string, describe: () => Progress): Progress {
  try {
    return describe();
  } catch (error) {
    throw new CheckpointRefused(`cannot checkpoint ${JSON.stringify(key)}: ${explain(error)}`);
  }
}

/** The input can wait in the driver's queue, and the caller may reuse its buffer meanwhile. */
function copy(state: unknown): Uint8Array | null {
  if (state === undefined) return null;
  if (!isBytes(state)) throw wrongType("the state", state, "a Uint8Array, such as from TextEncoder");
  return new Uint8Array(state);
}

function parsePosition(text: string): Position {
  const [sequence, subSequence] = engine().call((core) => core.parsePosition(text));
  return { sequence, subSequence: BigInt(subSequence) };
}
