// A host for `leasekit conform`, on one thread. It breaks the duty that its argument names, if any.
import { randomBytes } from "node:crypto";
import { writeSync } from "node:fs";
import { createInterface } from "node:readline";
import { newCore } from "../../support/core.js";

const [fault] = process.argv.slice(2);
const seed = fault === "seed" ? 1n : randomBytes(8).readBigUInt64LE();
const worker = newCore().start("worker", JSON.parse(process.env.LEASEKIT_SETTINGS), seed);
const holds = new Map();
const say = (line) => writeSync(1, `${JSON.stringify(line)}\n`);
const now = () => [Math.floor(performance.now()), Date.now()];
let timer;

function isHeld(hold) {
  const [monotonic, wall] = now();
  const isLate = monotonic >= hold.until.monotonic || wall >= hold.until.wall;
  if (isLate && fault !== "deadline") hold.isOver = true;
  return !hold.isOver;
}

async function handle(hold) {
  const { key, token } = hold;
  say({ type: "started", key, token, cursor: fault === "start" ? "0" : hold.cursor });
  for (let count = Number(hold.cursor) + 1; !hold.isWindingUp; count++) {
    Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 100);
    const at = Date.now();
    if (!isHeld(hold)) return step({ lapsed: { hold: hold.hold } });
    say({ type: "working", key, token, at });
    const saved = new Promise((resolve) => Object.assign(hold, { resolve }));
    step({ save: { hold: hold.hold, call: hold.hold, progress: { checkpoint: String(count) } } });
    if (fault !== "save" && (await saved)) return;
    say({ type: "checkpointed", key, token, cursor: String(count) });
  }
}

function step(input) {
  const { actions, wakeAt } = worker.step(...now(), input);
  clearTimeout(timer);
  if (fault !== "timer" || holds.size === 0) timer = setTimeout(step, wakeAt - now()[0], "tick");
  for (const action of actions) {
    const hold = holds.get(action.hold ?? action.call);
    if (action.type === "send") say(action);
    if (action.type === "extend" && fault !== "extend") hold.until = action.until;
    if (action.type === "windUp" && fault !== "wind-up") hold.isWindingUp = true;
    if (action.type === "end") hold.isOver = true;
    if (action.type === "saved") hold.resolve(action.error);
    if (action.type === "stopped") process.exit(fault === "stop" ? 1 : 0);
    if (action.type === "start") {
      holds.set(action.hold, action);
      setImmediate(() => handle(action).then(() => step({ returned: { hold: action.hold } })));
    }
  }
}

if (fault === "protocol") console.log("starting");
createInterface(process.stdin).on("line", (line) => step(JSON.parse(line)));
step("tick");
