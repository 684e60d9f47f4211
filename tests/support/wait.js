import { setTimeout as sleep } from "node:timers/promises";

export { sleep };

/** A run that expects a test to fail can shorten it. */
const PATIENCE_MS = Number(process.env.LEASEKIT_PATIENCE_MS ?? 120_000);

/** Polls until `probe` gives something truthy, and returns that. `what` may be a function, to describe the last state. */
export async function until(what, probe, { timeoutMs = PATIENCE_MS, everyMs = 20 } = {}) {
  for (const deadline = performance.now() + timeoutMs; ; await sleep(everyMs)) {
    const found = await probe();
    if (found) return found;
    if (performance.now() > deadline)
      throw new Error(`timed out waiting for ${what instanceof Function ? what() : what}`);
  }
}

/** Resolves with the signal's reason. */
export function aborted(signal) {
  return new Promise((resolve) => {
    if (signal.aborted) resolve(signal.reason);
    signal.addEventListener("abort", () => resolve(signal.reason), { once: true });
  });
}
