import { copyFileSync, existsSync } from "node:fs";
import { join } from "node:path";
import { isDeepStrictEqual } from "node:util";
import { Journal } from "./journal.js";
import { command, component, root } from "./paths.js";
import { fakeAws, start } from "./processes.js";
import { installedProject } from "./tarball.js";
import { until } from "./wait.js";

const programs = join(root, "tests/support/programs");

/** Worker processes on one store that count on every key, and write what they do to one journal. */
export class Fleet {
  journal = new Journal();
  #workers = new Map();
  #defaults;

  /**
   * The defaults of its workers: `store` (as `--store` takes it), and optionally `endpoint` (of DynamoDB), `keys`,
   * `leaseDurationMs`, `maxLeases` and `pauseMs` (between items). Whatever still runs is killed after the test `t`.
   */
  constructor(t, defaults) {
    this.#defaults = defaults;
    t.after(() => Promise.all([...this.#workers.values()].map((worker) => worker.kill())));
  }

  /** Starts a worker of the kind "native", "component" or "node", and returns its handle from processes.js. */
  async start(kind, { name = kind, ...overrides } = {}) {
    const { endpoint, pauseMs = 300, ...options } = { ...this.#defaults, ...overrides };
    const env = { ...fakeAws(endpoint), JOURNAL: this.journal.path, WORKER: name, PAUSE_SECONDS: pauseMs / 1000 };
    const [file, ...args] = kind === "node" ? await nodeLine(options) : rustLine(kind, name, options);
    this.#workers.set(name, start(file, args, { env }));
    return this.#workers.get(name);
  }

  /** Waits until each worker works on exactly so many keys, as in `{ native: 15, node: 15 }`. */
  spreadBecomes(counts) {
    const describe = () =>
      `${JSON.stringify(counts)}, but it is ${JSON.stringify(this.journal.spread())}\n${this.logs()}`;
    const probe = () => {
      const gone = Object.keys(counts).find((name) => !this.#workers.get(name).running);
      if (gone) throw new Error(`${gone} has exited\n${this.logs()}`);
      return isDeepStrictEqual(this.journal.spread(), counts);
    };
    return until(describe, probe, { everyMs: 100 });
  }

  logs() {
    return [...this.#workers].map(([name, worker]) => `--- ${name}\n${worker.output.slice(-6000)}`).join("\n");
  }
}

async function nodeLine(options) {
  const program = join(await installedProject(), "count.js");
  if (!existsSync(program)) copyFileSync(join(programs, "count.js"), program);
  return [process.execPath, program, JSON.stringify(options)];
}

function rustLine(kind, name, { store, keys, leaseDurationMs, maxLeases }) {
  const flags = {
    "--store": store,
    "--worker": name,
    "--keys": keys?.join(","),
    "--lease-duration": leaseDurationMs && `${leaseDurationMs}ms`,
    "--max-leases": maxLeases?.toString(),
    "--component": kind === "component" && component,
  };
  const given = Object.entries(flags).filter(([, value]) => value);
  return [command, "run", ...given.flat(), "--", join(programs, "count.sh")];
}
