import assert from "node:assert/strict";
import { readdirSync, readFileSync, renameSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";
import { test } from "node:test";
import { EdgeVM } from "@edge-runtime/vm";
import { startDynoxide } from "../../support/dynoxide.js";
import { root, scratch } from "../../support/paths.js";
import { run, start } from "../../support/processes.js";
import { installedProject, newProject } from "../../support/tarball.js";
import { until } from "../../support/wait.js";
import { bundle, EXPECTED, jobSource, PRINT } from "./support/job.js";
import { binary, edgeEntries, entries, manifest, quietEnv } from "./support/tools.js";
import { startWorkerd, WORKERD } from "./support/workerd.js";

const project = await newProject({ drivers: [] });
const installed = join(project, "node_modules/leasekit");
const PLAN_ONLY = { ...EXPECTED, done: [] };
const SERVE = "export default { fetch: async () => Response.json(await job()) };";

writeFileSync(join(project, "job.mjs"), jobSource(entries) + PRINT);
writeFileSync(join(project, "job.cjs"), jobSource(entries, { commonjs: true }) + PRINT);

for (const [name, file, ...args] of [
  ["Node, by import", process.execPath, "job.mjs"],
  ["Node, by require", process.execPath, "job.cjs"],
  ["Bun, by import", binary("bun"), "--no-install", "job.mjs"],
  ["Bun, by require", binary("bun"), "--no-install", "job.cjs"],
  ["Deno", binary("deno"), "run", "--cached-only", "--no-lock", "--allow-read=.", "job.mjs"],
]) {
  test(`every entry loads and the job runs in ${name}`, async () => {
    const env = { ...quietEnv, DENO_DIR: scratch(), BUN_RUNTIME_TRANSPILER_CACHE_PATH: "0" };
    assert.deepEqual(JSON.parse(await run(file, args, { cwd: project, env })), EXPECTED);
  });
}

// In an ES bundle esbuild leaves no `require` for Node's own modules, which only the other entries need.
for (const [format, included] of [
  ["cjs", entries],
  ["esm", edgeEntries],
]) {
  test(`a minified ${format} bundle for Node runs without node_modules`, async () => {
    const { folder, wasm } = await bundle(project, jobSource(included) + PRINT, {
      format,
      platform: "node",
      minify: true,
    });
    const file = join(folder, format === "cjs" ? "main.cjs" : "main.mjs");
    renameSync(join(folder, "main.js"), file);
    assert.deepEqual([JSON.parse(await run(process.execPath, [file], { cwd: folder })), wasm], [EXPECTED, []]);
  });
}

test("a bundle with the AWS SDK in it shares keys through DynamoDB", async (t) => {
  const dynamo = await startDynoxide();
  t.after(dynamo.stop);
  const { folder } = await bundle(
    await installedProject(),
    `import { DynamoDBClient } from "@aws-sdk/client-dynamodb";
     import { share } from "leasekit";
     import { dynamodb } from "leasekit/dynamodb";
     share(dynamodb({ client: new DynamoDBClient(), table: "bundled" }), { keys: ["a"] }, (lease) => lease.finish());`,
    { format: "cjs", platform: "node" },
  );
  await run(process.execPath, ["main.js"], { cwd: folder, env: dynamo.env });
  assert.equal((await dynamo.items("bundled"))[0].checkpoint.S, "SHARD_END");
});

test("workerd runs a bundle, with precompiled modules and no Node compatibility", async (t) => {
  const { folder, wasm, code } = await bundle(project, jobSource(edgeEntries) + SERVE, WORKERD);
  assert.ok(!code.includes("0061736d"), "no WASM is inlined");
  const { url } = await startWorkerd(t, folder, ["main.js", ...wasm.map(({ name }) => name)]);
  assert.deepEqual(await (await fetch(url)).json(), EXPECTED);
});

test("workerd runs what the manual's esbuild command makes", async (t) => {
  const [, flags] = readFileSync(join(root, "docs/guides/edge.md"), "utf8").match(/^esbuild (.*)/m);
  writeFileSync(join(project, "worker.js"), jobSource(["leasekit", "leasekit/plan"]) + SERVE);
  await run(join(root, "tests/node_modules/.bin/esbuild"), flags.split(" "), { cwd: project });
  const modules = readdirSync(join(project, "out")).filter((name) => name.endsWith(".wasm"));
  const { url } = await startWorkerd(t, join(project, "out"), ["worker.js", ...modules]);
  assert.deepEqual(await (await fetch(url)).json(), EXPECTED);
});

test("workerd runs leasekit/plan without a bundler", async (t) => {
  const entry = manifest.exports["./plan"].workerd;
  writeFileSync(join(installed, "main.js"), jobSource(["leasekit/plan"]).replace("leasekit/plan", entry) + SERVE);
  const { url } = await startWorkerd(t, installed, ["main.js", entry.slice(2), "wasm/plan/core.wasm"]);
  assert.deepEqual(await (await fetch(url)).json(), PLAN_ONLY);
});

/** As on Vercel, the platform compiles the modules and the function may not. */
async function inEdgeVm(code, compiled) {
  const vm = new EdgeVM({
    codeGeneration: { strings: false, wasm: false },
    extend: (context) => Object.assign(context, { compiled }),
  });
  vm.evaluate(code);
  return JSON.parse(await vm.evaluate("job().then(JSON.stringify)"));
}

const compile = (...path) => new WebAssembly.Module(readFileSync(join(...path)));

test("Vercel's edge runtime runs a bundle", async () => {
  const { folder, wasm, code } = await bundle(project, `${jobSource(edgeEntries)} globalThis.job = job;`, {
    format: "iife",
    conditions: ["edge-light", "worker", "browser"],
    wasmAs: (name) => `export default compiled["${name}"];`,
  });
  assert.deepEqual([...new Set(wasm.map(({ specifier }) => specifier.split(".").at(-1)))], ["wasm?module"]);
  const compiled = Object.fromEntries(wasm.map(({ name }) => [name, compile(folder, name)]));
  assert.deepEqual(await inEdgeVm(code, compiled), EXPECTED);
});

test("where compiling is forbidden and no condition is set, the error names init, and init works", async () => {
  const source = `${jobSource(["leasekit", "leasekit/plan"])} globalThis.job = job;
    if (compiled) { entry0.init(compiled.core); entry1.init(compiled.plan); }`;
  const { code } = await bundle(project, source, { format: "iife" });
  await assert.rejects(inEdgeVm(code, null), ({ message }) => /leasekit\/plan\.wasm.*init\(\)/.test(message));
  const file = (name) => compile(installed, manifest.exports[`./${name}.wasm`]);
  assert.deepEqual(await inEdgeVm(code, { core: file("core"), plan: file("plan") }), EXPECTED);
});

test("a page in Chromium plans without a bundler, and shares with one", async (t) => {
  const report = (name) =>
    `job().catch(String).then((it) => fetch("/${name}", { method: "POST", body: JSON.stringify(it) }));`;
  const files = {
    "/": `<!doctype html><script type="importmap">{ "imports": { "leasekit/plan": "/plan.js" } }</script>
          <script type="module" src="/plain.js"></script><script type="module" src="/bundled.js"></script>`,
    "/plan.js": readFileSync(join(installed, manifest.exports["./plan"].browser.import)),
    "/plain.js": jobSource(["leasekit/plan"]) + report("plain"),
    "/bundled.js": (await bundle(project, jobSource(edgeEntries) + report("bundled"))).code,
  };
  const results = {};
  const server = createServer(async (request, response) => {
    if (request.method === "POST") results[request.url] = JSON.parse(Buffer.concat(await request.toArray()));
    response.setHeader("content-type", request.url === "/" ? "text/html" : "text/javascript").end(files[request.url]);
  });
  await new Promise((resolve) => server.listen(0, "127.0.0.1", resolve));
  t.after(() => server.close().closeAllConnections());

  const flags = "headless disable-gpu disable-quic no-first-run disable-background-networking disable-component-update";
  const browser = start(process.env.LEASEKIT_CHROMIUM ?? "chromium", [
    ...`${flags} disable-sync no-proxy-server enable-logging=stderr`.split(" ").map((flag) => `--${flag}`),
    ...(process.getuid?.() === 0 ? ["--no-sandbox"] : []),
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    `--user-data-dir=${scratch()}`,
    `http://127.0.0.1:${server.address().port}/`,
  ]);
  t.after(browser.stop);
  await until(
    () => `the page to report:\n${browser.output}`,
    () => Object.keys(results).length === 2,
  );
  assert.deepEqual(results, { "/plain": PLAN_ONLY, "/bundled": EXPECTED });
});
