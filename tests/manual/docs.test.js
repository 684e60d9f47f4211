// Every example in the manual is run or compiled: here, as a doctest, or by Python's or the command's test of the manual.
import assert from "node:assert/strict";
import { existsSync, readdirSync, readFileSync, symlinkSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { basename, dirname, join } from "node:path";
import { after, before, test } from "node:test";
import { startDynoxide } from "../support/dynoxide.js";
import { root, scratch } from "../support/paths.js";
import { freePort, run, start } from "../support/processes.js";
import { newProject } from "../support/tarball.js";
import { until } from "../support/wait.js";
import { startPostgres } from "../system/postgres/server.js";

const pages = [
  "README.md",
  "CONTRIBUTING.md",
  "CHANGELOG.md",
  ...readdirSync(join(root, "docs"))
    .filter((file) => file.endsWith(".md"))
    .map((file) => `docs/${file}`),
];
const read = (file) => readFileSync(join(root, file), "utf8");
const examples = pages.flatMap((page) =>
  [...read(page).matchAll(/^ *```(.*?)\n(.*?)^ *```/gms)].map(([, language, code], index) => ({
    page,
    language,
    code,
    name: `${basename(page, ".md")}-${index + 1}`,
  })),
);
const written = (...languages) => examples.filter(({ language }) => languages.includes(language));

let dynamo;
let database;
let project;
before(async () => {
  [dynamo, database] = await Promise.all([startDynoxide(), startPostgres()]);
  await database.query("CREATE TABLE pages (tenant text, page integer)");
  project = await newProject({ drivers: ["better-sqlite3", "pg", "@aws-sdk", "@smithy", "@types"] });
  symlinkSync(join(root, "tests/node_modules/@opentelemetry"), join(project, "node_modules/@opentelemetry"));
});
after(() => Promise.all([dynamo.stop(), database.stop()]));
const postgresEnv = () => ({ ...dynamo.env, PGHOST: "127.0.0.1", PGPORT: String(database.port), PGUSER: "postgres" });

test("every block is in a language that is checked, or is plain text", () => {
  const known = ["js", "ts", "python", "rust", "rust,no_run", "sh", "console", "json", "text"];
  assert.deepEqual(
    examples.filter(({ language }) => !known.includes(language)),
    [],
  );
  for (const { code } of written("json")) JSON.parse(code);
});

test("every page with Rust is among the doctests", () => {
  for (const { page } of written("rust", "rust,no_run")) {
    assert.ok(read("tests/manual/src/lib.rs").includes(`"../../../${page}"`), `add ${page} to tests/manual/src/lib.rs`);
  }
});

test("every link leads somewhere, and the README lists every page", () => {
  const anchor = (heading) =>
    heading
      .toLowerCase()
      .replace(/[^\w -]/g, "")
      .replaceAll(" ", "-");
  const prose = (file) => read(file).replace(/```.*?```/gs, "");
  const anchors = (file) => [...prose(file).matchAll(/^#+ (.*)/gm)].map(([, heading]) => anchor(heading));
  const broken = pages.flatMap((page) =>
    [...prose(page).matchAll(/\]\((?!https?:)([^)#]*)#?([^)]*)\)/g)].flatMap(([link, path, part]) => {
      const target = path ? join(dirname(page), path) : page;
      return existsSync(join(root, target)) && (!part || anchors(target).includes(part)) ? [] : `${page}: ${link}`;
    }),
  );
  const unlisted = pages.slice(1).filter((page) => !read("README.md").includes(`](${page})`));
  assert.deepEqual({ broken, unlisted }, { broken: [], unlisted: [] });
});

test("the TypeScript examples compile strictly", async () => {
  const files = written("ts").map(({ name, code }) => {
    writeFileSync(join(project, `${name}.ts`), code);
    return `${name}.ts`;
  });
  // What a bundler makes of such an import.
  writeFileSync(join(project, "wasm.d.ts"), 'declare module "*.wasm" { const module: object; export default module; }');
  const flags = ["--noEmit", "--strict", "--skipLibCheck", "--module", "nodenext", "--target", "es2022"];
  await run(join(root, "js/node_modules/.bin/tsc"), [...flags, "wasm.d.ts", ...files], { cwd: project });
});

test("the handoff in virtual time runs under Vitest too, changed as the manual says", async () => {
  const [lines, handoff] = ["vi.useFakeTimers", "t.mock.timers"].map(
    (text) => examples.find(({ code }) => code.includes(text)).code,
  );
  const source = handoff
    .replace('{ test } from "node:test"', '{ test, vi } from "vitest"')
    .replace(/ *t\.mock\.timers\.enable.*\n.*\n.*\n/, lines);
  assert.doesNotMatch(source, /t\.mock/);
  writeFileSync(join(project, "handoff.test.js"), source);
  symlinkSync(join(root, "tests/node_modules/vitest"), join(project, "node_modules/vitest"));
  const vitest = [join(root, "tests/node_modules/vitest/vitest.mjs"), "run", "--no-color", "--no-cache", "handoff"];
  assert.match(await run(process.execPath, vitest, { cwd: project }), /Tests +1 passed/);
});

test("the connector copies each record once, by its timer and by a webhook, beside an account that fails", async (t) => {
  const totals = { acme: 5, globex: 1 };
  const partner = createServer((request, response) => {
    const { pathname, searchParams } = new URL(request.url, "http://partner");
    const [total, after] = [totals[pathname.slice(1)], Number(searchParams.get("after"))];
    const records = [after + 1, after + 2].filter((number) => number <= total).map(String);
    const page = { records, cursor: records.at(-1), hasMore: after + 2 < total };
    response.writeHead(total ? 200 : 401).end(JSON.stringify(page));
  }).listen(0, "127.0.0.1");
  t.after(() => partner.close());
  await database.query("CREATE TABLE records (account text, record text)");
  writeFileSync(join(project, "connector.js"), examples.find(({ name }) => name === "scheduler-1").code);
  const env = { ...postgresEnv(), PORT: await freePort(), PARTNER: `http://127.0.0.1:${partner.address().port}` };
  const connector = start(process.execPath, [join(project, "connector.js")], { env });
  t.after(connector.kill);
  const copied = async () =>
    (await database.query("SELECT account || record AS it FROM records ORDER BY 1")).map(({ it }) => it);
  const has = (count) =>
    until(
      () => connector.output,
      async () => (await copied()).length >= count,
    );

  await has(6);
  totals.globex = 2;
  assert.equal((await fetch(`http://127.0.0.1:${env.PORT}/globex`, { method: "POST" })).status, 202);
  await has(7);
  assert.deepEqual(await connector.stop(), { code: 0, signal: null });
  assert.deepEqual(await copied(), ["acme1", "acme2", "acme3", "acme4", "acme5", "globex1", "globex2"]);
  assert.match(connector.output, /revoked.*the partner answered 401/);
});

for (const { name, code } of written("js")) {
  test(`${name} prints what it says`, async () => {
    const promised = [...code.matchAll(/\/\/ Prints: (.*)/g)].map(([, text]) => text);
    assert.ok(promised.length > 0, 'say "// Prints: …", or mark the block "ts" to have it only compiled');
    writeFileSync(join(project, `${name}.js`), code);
    const output = await run(process.execPath, [join(project, `${name}.js`)], { cwd: scratch(), env: postgresEnv() });
    for (const text of promised) assert.ok(output.includes(text), `${text} is not in:\n${output}`);
  });
}
