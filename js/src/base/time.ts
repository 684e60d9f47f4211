import { throwIfAborted } from "./platform.js";

/** A timer that is set for longer fires at once. */
export const LONGEST_TIMER_MS = 2 ** 31 - 1;

export function now(): { monotonic: number; wall: number } {
  return { monotonic: Math.floor(performance.now()), wall: Date.now() };
}

/** The milliseconds until either clock reaches `deadline`, or 0. */
export function timeUntil(deadline: { monotonic: number; wall: number }): number {
  const { monotonic, wall } = now();
  return Math.max(0, Math.min(deadline.monotonic - monotonic, deadline.wall - wall));
}

/** Lets timers and I/O run. A loop whose promises are always ready would starve them. */
export function nextTurn(): Promise<void> {
  return new Promise((resolve) => {
    if (typeof setImmediate === "function") setImmediate(resolve);
    else setTimeout(resolve, 0);
  });
}

/** How long the callers of `nextSlice` may keep one turn of the event loop busy. */
const SLICE_MS = 4;
let sliceStart = 0;

/** Like `nextTurn`, but callers that wait together are spread over as many turns as their work needs. */
export async function nextSlice(): Promise<void> {
  do {
    const former = sliceStart;
    await nextTurn();
    if (sliceStart === former) sliceStart = performance.now();
  } while (performance.now() > sliceStart + SLICE_MS);
}

/** Settles as `work` does, or rejects with the signal's reason as soon as it aborts. */
export function unlessAborted<T>(work: T | PromiseLike<T>, signal: AbortSignal | undefined): Promise<T> {
  return new Promise((resolve, reject) => {
    const abort = (): void => reject(signal?.reason);
    if (signal?.aborted) abort();
    signal?.addEventListener("abort", abort, { once: true });
    Promise.resolve(work)
      .then(resolve, reject)
      .finally(() => signal?.removeEventListener("abort", abort));
  });
}

export function sleep(ms: number, signal?: AbortSignal): Promise<void> {
  return new Promise((resolve, reject) => {
    throwIfAborted(signal);
    const abort = (): void => {
      clearTimeout(timer);
      reject(signal?.reason);
    };
    const timer = setTimeout(() => {
      signal?.removeEventListener("abort", abort);
      resolve();
    }, ms);
    signal?.addEventListener("abort", abort, { once: true });
  });
}

/** `Promise.withResolvers`, which Node 20 lacks. */
export function deferred<T>(): { promise: Promise<T>; resolve(value: T): void; reject(error: unknown): void } {
  let settlers = { resolve: (_: T): void => {}, reject: (_: unknown): void => {} };
  const promise = new Promise<T>((resolve, reject) => {
    settlers = { resolve, reject };
  });
  return { promise, ...settlers };
}

export function halfFaked(sign: string): Error {
  return new Error(
    `time is only half faked: ${sign}; fake setTimeout, Date and performance.now together, or none of them`,
  );
}
