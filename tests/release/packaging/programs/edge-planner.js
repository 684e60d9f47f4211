import { claim, plan, scan } from "leasekit/plan";
import { post, store } from "./edge-stores.js";

const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

/** Plans and claims until it has made `checkpoints`. It then releases its keys, unless it `isCut` off. */
export async function handle({ worker, keys, checkpoints, isCut }) {
  const held = new Map();
  let [memo, left] = [undefined, checkpoints];
  async function follow(take) {
    const lease = await claim(take, store);
    if (!lease) return;
    let count = Number(lease.cursor?.split(":")[1] ?? 0);
    const note = (event) => post("/journal", [event, worker, lease.key, String(lease.token), `0:${count}`]);
    await note("start");
    while (lease.held && !lease.wanted && (left > 0 || isCut)) {
      count++;
      await note("work");
      await lease.checkpoint(`0:${count}`);
      await note("ack");
      left--;
      await sleep(50);
    }
    await note("end");
    await lease.release();
  }
  while (left > 0) {
    const rows = await scan(store);
    const next = plan({ table: "job", worker, keys, held: [...held.keys()], rows, memo, leaseDurationMs: 4000 });
    for (const take of next.takes.filter(({ key }) => !held.has(key))) {
      held.set(
        take.key,
        follow(take).finally(() => held.delete(take.key)),
      );
    }
    memo = next.memo;
    await sleep(Math.min(next.askAgainMs, 500));
  }
  if (!isCut) await Promise.all(held.values());
  return null;
}
