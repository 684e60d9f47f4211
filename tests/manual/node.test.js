// The manual's examples in JavaScript and TypeScript, on the installed tarball.
import assert from "node:assert/strict";
import { symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { after, test } from "node:test";
import { root } from "../support/paths.js";
import { run, start } from "../support/processes.js";
import { newProject } from "../support/tarball.js";
import { until } from "../support/wait.js";
import { blocks, read, written } from "./pages.js";
import { startServers } from "./servers.js";

const drivers = ["better-sqlite3", "pg", "@aws-sdk", "@smithy", "@types"];
const [servers, project] = await Promise.all([startServers(), newProject({ drivers })]);
after(servers.stop);
for (const name of ["@opentelemetry", "aws4fetch", "drizzle-orm", "vitest"]) {
  symlinkSync(join(root, "tests/node_modules", name), join(project, "node_modules", name));
}

const examples = written("js", "ts").map((it) => ({ ...it, source: it.file ?? `${it.name}.${it.language}` }));
for (const { source, code } of examples) writeFileSync(join(project, source), code);
const built = (source) => join(project, source.replace(/\.ts$/, ".js"));

test("the TypeScript examples compile strictly", async () => {
  const flags = ["--strict", "--skipLibCheck", "--module", "nodenext", "--target", "es2022", "--types", "node"];
  const files = examples.filter(({ language }) => language === "ts").map(({ source }) => source);
  await run(join(root, "js/node_modules/.bin/tsc"), [...flags, ...files], { cwd: project });
});

for (const example of examples.filter(({ file }) => !file)) {
  test(`${example.name} prints what it says`, (t) =>
    servers.checkPrints(t, example, process.execPath, [built(example.source)]));
}

test("the examples that name a file are those with a test below", () => {
  const files = blocks.flatMap(({ file }) => file ?? []);
  assert.deepEqual(files.sort(), ["check.mjs", "edge-worker.ts", "worker.mjs"]);
});

test("the tutorial goes as it says", async (t) => {
  const env = await servers.environment(t);
  const launch = () => {
    const worker = start(process.execPath, [built("worker.mjs")], { env });
    t.after(worker.kill);
    return worker;
  };
  const pagesIn = (worker, text) =>
    [...worker.output.matchAll(new RegExp(`^(\\w+): ${text} page (\\d+)$`, "gm"))].map((it) => it.slice(1)).sort();
  const holds = (worker, count) =>
    until(
      () => worker.output,
      () => pagesIn(worker, "mine, after").length === count,
    );

  const first = launch();
  await holds(first, 4);
  assert.ok(read("docs/tutorial.md").includes(first.output.match(/^leasekit: .*\n/m)[0]), first.output);
  const second = launch();
  await holds(second, 2);
  assert.deepEqual(pagesIn(second, "mine, after"), pagesIn(first, "handing over at"));
  await first.kill();
  await holds(second, 4);
  second.signal("SIGINT");
  assert.deepEqual(await second.exited, { code: 0, signal: null });
  const report = await run(process.execPath, [built("check.mjs")], { env });
  assert.ok(read("docs/tutorial.md").includes(`$ node check.mjs\n${report}\`\`\``), report);
});

test("the edge Worker runs an account that a webhook has named", async (t) => {
  const program = `
    import worker from "./edge-worker.js";
    const env = { ...process.env, DYNAMODB_ENDPOINT: process.env.AWS_ENDPOINT_URL_DYNAMODB };
    for (const _ of [1, 2]) {
      console.log((await worker.fetch(new Request("http://worker/acme"), env)).status);
      await worker.scheduled(undefined, env);
    }`;
  const options = { cwd: project, env: await servers.environment(t) };
  const output = await run(process.execPath, ["--input-type=module", "--eval", program], options);
  assert.match(output, /202\nsyncing acme after undefined\n202\nsyncing acme after page-1\n/);
});

test("the handoff in virtual time runs under Vitest too, changed as the manual says", async () => {
  const [lines, handoff] = ["vi.useFakeTimers", "t.mock.timers"].map(
    (text) => blocks.find(({ code }) => code.includes(text)).code,
  );
  const source = handoff
    .replace('{ test } from "node:test"', '{ test, vi } from "vitest"')
    .replace(/ *t\.mock\.timers\.enable.*\n.*\n.*\n/, lines);
  assert.doesNotMatch(source, /t\.mock/);
  writeFileSync(join(project, "handoff.test.js"), source);
  const vitest = [join(root, "tests/node_modules/vitest/vitest.mjs"), "run", "--no-color", "--no-cache", "handoff"];
  assert.match(await run(process.execPath, vitest, { cwd: project }), /Tests +1 passed/);
});

test("the connector copies each record once, by its timer and by a webhook, beside an account that fails", async (t) => {
  const totals = { acme: 5, globex: 1 };
  const env = await servers.environment(t, totals);
  const connector = start(process.execPath, [built("recipes-tenants-1.ts")], { env });
  t.after(connector.kill);
  const copied = async () =>
    (await servers.database.query("SELECT account || record AS it FROM records ORDER BY 1")).map(({ it }) => it);
  const prints = (...texts) =>
    until(
      () => connector.output,
      () => texts.every((text) => connector.output.includes(text)),
    );

  await prints("acme is at 5", "globex is at 1", "the partner answered 401");
  totals.globex = 2;
  assert.equal((await fetch(`http://127.0.0.1:${env.PORT}/globex`, { method: "POST" })).status, 202);
  await prints("globex is at 2");
  assert.deepEqual(await connector.stop(), { code: 0, signal: null });
  assert.deepEqual(await copied(), ["acme1", "acme2", "acme3", "acme4", "acme5", "globex1", "globex2"]);
  assert.match(connector.output, /revoked.*the partner answered 401/);
});
