// Four callers of one semaphore: URL PERMITS WORK_MS FROM UNTIL. It prints the milliseconds worked between those times.
import { setTimeout as sleep } from "node:timers/promises";
import { lock } from "leasekit";
import { postgres } from "leasekit/postgres";

const [url, ...numbers] = process.argv.slice(2);
const [permits, workMs, from, until] = numbers.map(Number);
const partner = lock(postgres({ url }), "partner", { permits });
let worked = 0;

async function call() {
  while (Date.now() < until) {
    await partner.run(async () => {
      const began = Date.now();
      await sleep(workMs);
      worked += Math.max(0, Math.min(Date.now(), until) - Math.max(began, from));
    });
  }
}

await Promise.all([call(), call(), call(), call()]);
console.log(worked);
