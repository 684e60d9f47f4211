import { scheduler } from "leasekit/scheduler";
import { post, store } from "./edge-stores.js";

const syncs = scheduler(store, "sync");

/** With `cutAt`, it answers in the middle of a run, and leaves the rest to the platform. */
function runDue({ cutAt }) {
  let items = 0;
  return new Promise((resolve, reject) => {
    const working = syncs.runDue({ leaseDurationMs: 2000, forMs: 8000, concurrency: 4 }, async (run) => {
      const { key, token } = run;
      const total = await post("/total", key);
      for (let item = Number(run.cursor ?? 0) + 1; item <= total && !run.signal.aborted; item++) {
        await post("/work", { key, token: String(token), item });
        if (++items === cutAt) await new Promise(() => resolve({ cut: key }));
        await run.checkpoint(String(item));
      }
    });
    working.then(resolve, reject);
  });
}

const calls = {
  runDue,
  wake: ({ key }) => syncs.wake(key),
  schedule: ({ key }) => syncs.schedule(key, { every: "366d" }),
  get: ({ key }) => syncs.get(key),
};

export const handle = async ({ call, ...given }) => (await calls[call](given)) ?? null;
