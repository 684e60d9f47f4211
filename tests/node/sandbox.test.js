// A sandbox like Jest's jsdom: a realm of its own, without TextEncoder, TextDecoder, MessageChannel and setImmediate.
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { createRequire, isBuiltin } from "node:module";
import { join } from "node:path";
import { test } from "node:test";
import { compileFunction, createContext } from "node:vm";
import { root } from "../support/paths.js";

const manifest = join(root, "js/package.json");
const { exports } = JSON.parse(readFileSync(manifest, "utf8"));
const entries = Object.entries(exports).filter(([, target]) => typeof target === "object");

/** That of jsdom 20. */
class OldController extends AbortController {
  constructor() {
    super();
    this.signal.throwIfAborted = undefined;
  }
}

/** Returns its `require` for the package's entries. */
function sandbox(globals = {}) {
  const web = { console, crypto, performance, queueMicrotask, setTimeout, clearTimeout, setInterval, clearInterval };
  const parsingContext = createContext({ ...web, AbortController: OldController, ...globals });
  const modules = new Map();
  const load = (from, specifier) => {
    if (isBuiltin(specifier)) return createRequire(from)(specifier);
    const file = createRequire(from).resolve(specifier);
    if (!modules.has(file)) {
      const module = { exports: {} };
      modules.set(file, module);
      const run = compileFunction(readFileSync(file, "utf8"), ["module", "exports", "require"], { parsingContext });
      run(module, module.exports, (next) => load(file, next));
    }
    return modules.get(file).exports;
  };
  return (entry) => load(manifest, entry);
}

test("importing never throws, and a use that cannot work names the remedy", () => {
  const require = sandbox();
  for (const [entry] of entries) assert.ok(Object.keys(require(`leasekit${entry.slice(1)}`)).length > 0, entry);
  assert.throws(() => require("leasekit/testing").testHold(), /needs TextEncoder; under Jest, use/);
});

test("every choice among conditions has a default, since Jest does not go back from one that has none", () => {
  const isWhole = (target) => typeof target === "string" || (target.default && Object.values(target).every(isWhole));
  for (const [entry, target] of entries) assert.ok(isWhole(target), entry);
});

test("the testing kit, workers, locks and plans work", async () => {
  const require = sandbox({ process: { getBuiltinModule: createRequire(manifest) } });
  const { lock, memory, share } = require("leasekit");
  const { memoryStream, testBatch, testHold } = require("leasekit/testing");
  const lease = testHold();
  await lease.checkpoint("é");
  assert.equal(lease.checkpoints()[0], "é");
  assert.equal(testBatch(["é", Buffer.from("x")]).records[0].data.length, 2);

  const seen = [];
  await share(memory(), { keys: ["a"], stopOnError: true }, (held) => {
    seen.push(held.key);
    return held.finish();
  });
  const [stream, stop] = [memoryStream(), new OldController()];
  const turn = await lock(memory(), "a").acquire({ signal: stop.signal });
  await turn.release();
  stream.put("key", "data");
  const options = { client: stream.client, stream: "s", signal: stop.signal, stopOnError: true };
  await require("leasekit/kinesis").consume(memory(), options, ({ records }) => {
    seen.push(Buffer.from(records[0].data).toString());
    stop.abort();
  });
  seen.push(require("leasekit/plan").plan({ table: "leases", worker: "w", rows: [], keys: ["b"] }).takes[0].key);
  assert.deepEqual(seen, ["a", "data", "b"]);
});
