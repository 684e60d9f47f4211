import { checkFunction, checkWholeNumber } from "../base/arguments.js";
import { messageChannel } from "../base/platform.js";
import { halfFaked } from "../base/time.js";

/** Each call of a store in memory takes one step. */
const STEP_MS = 5;

/** One turn of the event loop, whichever timers are faked. */
function realTurn(): Promise<void> {
  const { port1, port2 } = messageChannel();
  return new Promise<void>((resolve) => {
    port1.addEventListener("message", () => resolve());
    port1.start();
    port2.postMessage(null);
  }).finally(() => port1.close());
}

/**
 * Lets `ms` of faked time pass in small steps, so that workers and handlers can act in between. It rejects unless
 * `setTimeout`, `Date` and `performance.now` all follow `tick`.
 *
 * @param tick Moves the test runner's fake clock, such as `vi.advanceTimersByTime`.
 */
export async function advance(ms: number, tick: (ms: number) => unknown): Promise<void> {
  checkFunction("tick", tick);
  for (let left = checkWholeNumber("the time", ms, "a whole number of milliseconds"); left > 0; left -= STEP_MS) {
    const [step, before] = [Math.min(left, STEP_MS), { monotonic: performance.now(), wall: Date.now() }];
    let hasFired = false;
    const timer = setTimeout(() => {
      hasFired = true;
    }, step);
    await tick(step);
    clearTimeout(timer);
    const follows = {
      setTimeout: hasFired,
      Date: Date.now() - before.wall === step,
      "performance.now": Math.abs(performance.now() - before.monotonic - step) < 0.001,
    };
    const real = Object.entries(follows).flatMap(([name, isFaked]) => (isFaked ? [] : [name]));
    if (real.length > 0) throw halfFaked(`${real.join(" and ")} did not follow the tick`);
    await realTurn();
  }
}
