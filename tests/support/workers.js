import { copyFileSync, existsSync } from "node:fs";
import { join } from "node:path";
import { isDeepStrictEqual } from "node:util";
import { Journal } from "./journal.js";
import { command, component, python, root } from "./paths.js";
import { fakeAws, start } from "./processes.js";
import { installedProject } from "./tarball.js";
import { until } from "./wait.js";

const programs = join(root, "tests/support/programs");
const projects = { node: installedProject, released: () => process.env.LEASEKIT_RELEASED_PACKAGE };

/** Worker processes on one store that count on every key, and write what they do to one journal. */
export class Fleet {
  journal = new Journal();
  #workers = new Map();
  #defaults;

  /**
   * The defaults of its workers: `store` (as `--store` takes it), and optionally `endpoint` (of DynamoDB), `keys`,
   * `leaseDurationMs`, `maxLeases`, `heartbeats` and `pauseMs` (between items). Whatever still runs is killed after the test `t`.
   */
  constructor(t, defaults) {
    this.#defaults = defaults;
    t.after(() => Promise.all([...this.#workers.values()].map((worker) => worker.kill())));
  }

  /** Starts a worker of the kind "native", "component", "node", "released", or Python's "threads" or "asyncio", and returns its handle from processes.js. */
  async start(kind, { name = kind, ...overrides } = {}) {
    const { endpoint, pauseMs = 300, ...options } = { ...this.#defaults, ...overrides };
    const env = { ...fakeAws(endpoint), JOURNAL: this.journal.path, WORKER: name, PAUSE_SECONDS: pauseMs / 1000 };
    const [file, ...args] =
      kind in projects
        ? nodeLine(await projects[kind](), options)
        : (pythonLine(kind, options) ?? rustLine(kind, name, options));
    const worker = start(file, args, { env });
    this.#workers.set(name, worker);
    // The unoptimised command takes long to compile the component, which must not use up a test's own waits.
    const isLoaded = () => kind !== "component" || worker.output !== "" || !worker.running;
    await until(`${name} to load the component`, isLoaded, { timeoutMs: 400_000 });
    return worker;
  }

  /** Waits until each worker works on exactly so many keys, as in `{ native: 15, node: 15 }`. */
  spreadBecomes(counts) {
    return this.#spreads(counts, Object.keys(counts), (spread) => isDeepStrictEqual(spread, counts), { everyMs: 100 });
  }

  /** Waits until these workers share all the keys evenly. It looks less often, as a large journal needs. */
  balancesOver(names) {
    const { length } = this.#defaults.keys;
    const isEven = (spread) =>
      names.every((name) => Math.abs(spread[name] - length / names.length) < 1) &&
      names.reduce((sum, name) => sum + spread[name], 0) === length;
    return this.#spreads(names, names, isEven, { everyMs: 1000, timeoutMs: 300_000 });
  }

  #spreads(wanted, names, isReached, waiting) {
    const describe = () =>
      `${JSON.stringify(wanted)}, but it is ${JSON.stringify(this.journal.spread())}\n${this.logs()}`;
    const probe = () => {
      const gone = names.find((name) => !this.#workers.get(name).running);
      if (gone) throw new Error(`${gone} has exited\n${this.logs()}`);
      return isReached(this.journal.spread());
    };
    return until(describe, probe, waiting);
  }

  logs() {
    return [...this.#workers].map(([name, worker]) => `--- ${name}\n${worker.output.slice(-6000)}`).join("\n");
  }
}

function nodeLine(project, options) {
  const program = join(project, "count.mjs");
  if (!existsSync(program)) copyFileSync(join(programs, "count.js"), program);
  return [process.execPath, program, JSON.stringify(options)];
}

function pythonLine(kind, options) {
  if (["threads", "asyncio"].includes(kind)) return [python, join(programs, "count.py"), kind, JSON.stringify(options)];
}

function rustLine(kind, name, { store, keys, leaseDurationMs, maxLeases, heartbeats }) {
  const flags = {
    "--store": store,
    "--worker": name,
    "--keys": keys?.join(","),
    "--lease-duration": leaseDurationMs && `${leaseDurationMs}ms`,
    "--max-leases": maxLeases?.toString(),
    "--component": kind === "component" && component,
  };
  const given = Object.entries(flags).filter(([, value]) => value);
  return [command, "run", ...given.flat(), ...(heartbeats ? ["--heartbeats"] : []), "--", join(programs, "count.sh")];
}
