// The story of parts/planning.js on the module in Node. Argument: the file of rows.
import { readFileSync } from "node:fs";
import { plan } from "leasekit/plan";
import { apply } from "leasekit/store";
import { newCore } from "../../support/core.js";
import { median } from "../report.js";
import { COUNTER, pagesOf } from "../rows.js";

const lines = readFileSync(process.argv[2], "utf8").split("\n");
const indexes = new Map(lines.map((line, index) => [JSON.parse(line).leaseKey.S, index]));
const core = newCore();
const [SETTLING_ROUNDS, CALM_ROUNDS, WALL] = [3, 3, 1_800_000_000_000];
const samples = Math.max(3, 150_000 / lines.length);
const renewed = (line, round) => line.replace(`"${COUNTER}"`, `"${Number(COUNTER) + round}"`);

/** The process's CPU time would include the threads that compile and collect, which KCL's figure leaves out. */
function threadMs() {
  return readFileSync("/proc/thread-self/schedstat", "utf8").split(" ")[0] / 1e6;
}

function timed(work) {
  process.cpuUsage(); // It makes Linux bring the thread's figure up to date.
  const before = threadMs();
  const result = work();
  process.cpuUsage();
  return [result, threadMs() - before];
}

function story(times) {
  const worker = core.start("worker", { keys: "existing" }, 1n);
  const written = new Map();
  const [{ worker: id }] = worker.readings({ monotonic: 0, wall: WALL });
  const template = lines.map((line) => line.replace('"me"', `"${id}"`));
  const lastCalm = SETTLING_ROUNDS + CALM_ROUNDS;
  const inputs = ["tick"];
  let [now, wakeAt, round, pages, spentMs] = [0, 0, 0, [], 0];
  for (;;) {
    if (inputs.length === 0) now = wakeAt;
    const input = inputs.shift() ?? "tick";
    const take = () => worker.step(now, WALL + now, input);
    const [step, ms] = input.replied?.reply.page ? timed(take) : [take(), 0];
    [wakeAt, spentMs] = [step.wakeAt, spentMs + ms];
    for (const { id, request } of step.actions.filter((action) => action.type === "send")) {
      if (request.write) {
        const index = indexes.get(request.write.key);
        if (round > lastCalm && !written.has(index)) return times.expired.push(spentMs) && worker.free();
        written.set(index, apply(written.get(index) ?? template[index], request.write).row);
        inputs.push({ replied: { id, reply: { written: { applied: written.get(index) } } } });
      } else if (request.scan) {
        if (request.scan.after === null) {
          if (round > SETTLING_ROUNDS && round <= lastCalm) times.calm.push(spentMs);
          [round, spentMs] = [round + 1, 0];
          const row = (line, n) =>
            written.get(n) ?? renewed(line, n % 100 ? Math.min(round, n % 2 ? lastCalm : round) : 0);
          pages = pagesOf(template.map(row));
        }
        inputs.push({ replied: { id, reply: { page: { dynamodb: pages[Number(request.scan.after)] } } } });
      } else inputs.push({ replied: { id, reply: "missing" } });
    }
  }
}

const times = { calm: [], expired: [] };
while (times.expired.length < samples) story(times);

const options = { table: "leases", worker: "me" };
const { memo } = plan({ ...options, rows: pagesOf(lines) });
const rows = pagesOf(lines.map((line) => renewed(line, 1)));
const plans = Array.from({ length: 3 * samples }, () => timed(() => plan({ ...options, rows, memo }))[1]);
console.log(
  JSON.stringify({ bytes: { calm: median(times.calm), expired: median(times.expired) }, stateless: median(plans) }),
);
