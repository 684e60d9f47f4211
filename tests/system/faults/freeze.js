// Preloaded into Node workers, so that a test can freeze one between two turns of its event loop. A freeze from outside
// could fall between a handler's check of `held` and its work, which only a sink that checks the token can survive.
const BLOCK_MS = Number(process.env.FREEZE_MS);

process.on("SIGUSR2", () => Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, BLOCK_MS));
process.on("SIGHUP", () => process.kill(process.pid, "SIGSTOP"));
