/** Sharing the event loop between a worker's work and the calls that keep its holds. */

import { nextTurn, sleep } from "./time.js";

/** How long work that is let in together may keep one turn of the event loop busy. */
const SLICE_MS = 4;
const MOST_IN_A_TURN = 128;
/** How long a loop over work may run before it gives way. */
const STRETCH_MS = 50;
/** The longest that work waits for a store that does not answer. It never waits for longer than it has run. */
const LONGEST_REST_MS = 3000;
/** The longest gap that is left after a handler's start, in case it computes only after its first `await`. */
const LONGEST_GAP_MS = 25;
/** What is left of the memory of blocked time after each start. */
const FADE = 0.95;
/** What a cautious queue assumes of it at first. The gaps that follow add up to half a second. */
const ASSUMED_BLOCKED_MS = 2500;
/** How long pages and wind-ups may keep the other work waiting. */
const LONGEST_PRECEDENCE_MS = 250;

/** The calls to a store that have not been taken in yet. Every worker yields to all of them. */
const calls = new Set<{ dueAt: number }>();

/** Keeps work from holding a call up for longer than `patienceMs`, until the function that it returns is called. */
export function prefer(patienceMs: number): () => void {
  const call = { dueAt: performance.now() + patienceMs };
  calls.add(call);
  return () => void calls.delete(call);
}

const pacers = new WeakMap<AbortSignal, Pacer>();

/** For a loop over work that may never wait. What it returns gives way now and then, in the queue of the signal's hold. */
export function pausing(signal: AbortSignal): () => Promise<void> | undefined {
  let resumedAt = performance.now();
  return () => {
    if (performance.now() < resumedAt + STRETCH_MS) return undefined;
    return (pacers.get(signal)?.turn(signal) ?? Promise.resolve()).then(() => {
      resumedAt = performance.now();
    });
  };
}

/** Whose work it is: a hold, or its signal. */
type Owner = Pick<AbortSignal, "aborted">;

/** A queue of work. Handlers that became ready together would otherwise run back to back, for as long as they all take. */
export class Pacer {
  readonly #urgent = new Map<() => void, Owner | undefined>();
  readonly #ordinary = new Map<() => void, Owner>();
  #mustReconsider = false;
  #isRunning = false;
  /** How long the event loop was kept busy when work was last let in, and when that ended for ordinary work. */
  #cost = 0;
  #servedAt = 0;
  /** How long work may still wait for calls. */
  #credit = 0;
  /** For how long the event loop was blocked around recent starts, and how many starts those were. Both fade. */
  #blocked: number;
  #starts = 0;

  /** A cautious one starts slowly, since a backlog makes all its work ready before any is known to be cheap. */
  constructor(isCautious: boolean) {
    this.#blocked = isCautious ? ASSUMED_BLOCKED_MS : 0;
  }

  /** Takes in that the event loop was blocked, by whatever code. */
  wasBlocked(ms: number): void {
    this.#blocked = Math.min(this.#blocked + ms, 10 * ASSUMED_BLOCKED_MS);
    this.#cost = Math.max(this.#cost, ms);
    this.#credit = Math.min(this.#credit + ms, LONGEST_REST_MS);
  }

  /** Makes this the queue of `pausing` with that signal. */
  serve(signal: AbortSignal): void {
    pacers.set(signal, this);
  }

  /** Resolves when work may go on. Once its owner has aborted it goes first, since its time to wind up is running. */
  turn(owner: Owner): Promise<void> {
    if (owner.aborted) return this.urgentTurn();
    return new Promise((resolve) => {
      this.#ordinary.set(resolve, owner);
      void this.#run();
    });
  }

  /** Takes in that an owner has aborted. */
  reconsider(): void {
    this.#mustReconsider = true;
  }

  /** Like `turn`, for what would time out behind the handlers. */
  urgentTurn(): Promise<void> {
    return new Promise((resolve) => {
      this.#urgent.set(resolve, undefined);
      void this.#run();
    });
  }

  async #run(): Promise<void> {
    if (this.#isRunning) return;
    this.#isRunning = true;
    while (this.#urgent.size + this.#ordinary.size > 0) {
      await this.#rest();
      for (const [admit, owner] of this.#mustReconsider ? this.#ordinary : []) {
        if (owner.aborted && this.#ordinary.delete(admit)) this.#urgent.set(admit, owner);
      }
      this.#mustReconsider = false;
      const isStarved = this.#ordinary.size > 0 && performance.now() > this.#servedAt + LONGEST_PRECEDENCE_MS;
      await this.#admit(this.#urgent.size === 0 || isStarved ? this.#ordinary : this.#urgent);
    }
    this.#isRunning = false;
  }

  /** Waits for the calls that more work of the last kind would hold up for too long. */
  async #rest(): Promise<void> {
    const began = performance.now();
    const isOverdue = (): boolean => {
      const endsAt = performance.now() + this.#cost;
      for (const { dueAt } of calls) if (dueAt < endsAt) return true;
      return false;
    };
    while (performance.now() - began < this.#credit && isOverdue()) await sleep(1);
    this.#credit = Math.max(0, this.#credit - (performance.now() - began));
  }

  async #admit(queue: Map<() => void, unknown>): Promise<void> {
    // Gaps cost a tenth of the blocked time at most.
    const gap = queue === this.#ordinary ? Math.min(this.#blocked / (this.#starts + 1) / 10, LONGEST_GAP_MS) : 0;
    let [began, admitted] = [Number.POSITIVE_INFINITY, 0];
    const admitOne = async (): Promise<void> => {
      // Each has a callback of its own, so the work before it has run by now.
      await nextTurn();
      began = Math.min(began, performance.now());
      const [next] = queue.keys();
      if (!next || performance.now() > began + SLICE_MS) return;
      admitted++;
      queue.delete(next);
      next();
    };
    await Promise.all(Array.from({ length: gap >= 1 ? 1 : Math.min(queue.size, MOST_IN_A_TURN) }, admitOne));
    await nextTurn();
    if (gap >= 1 && performance.now() < began + gap) await sleep(began + gap - performance.now());
    const ended = performance.now();
    this.#cost = ended - began;
    this.#credit = Math.min(this.#credit + this.#cost, LONGEST_REST_MS);
    if (queue !== this.#ordinary) return;
    this.#blocked *= FADE ** admitted;
    this.#starts = this.#starts * FADE ** admitted + admitted;
    this.#servedAt = ended;
  }
}
