// Importing this hides stalls of the process from `performance.now` and `Date.now`, so that a busy machine ends no
// lease of a worker in it. Timers are untouched, and a worker whose timer fires early sets it again.

const LONGEST_STEP_MS = 100;

const [monotonic, wall] = [performance.now.bind(performance), Date.now];
let lastRead = monotonic();
let hiddenMs = 0;

function read() {
  const now = monotonic();
  hiddenMs += Math.max(0, Math.floor(now - lastRead) - LONGEST_STEP_MS);
  lastRead = now;
  return now - hiddenMs;
}

performance.now = read;
Date.now = () => {
  read();
  return wall() - hiddenMs;
};
setInterval(read, LONGEST_STEP_MS / 4).unref();

/** Blocks the event loop, and lets both clocks show it. */
export function stall(ms) {
  read();
  Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, ms);
  lastRead += ms;
}

/** Makes both clocks show that the event loop was blocked, and takes no time. Timers that it passes still wait. */
export function compute(ms) {
  hiddenMs -= ms;
}
