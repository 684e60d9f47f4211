import assert from "node:assert/strict";
import { mkdirSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { createRequire } from "node:module";
import { dirname, join } from "node:path";
import { test } from "node:test";
import { pathToFileURL } from "node:url";
import { transpileBytes } from "@bytecodealliance/jco-transpile";
import { BUDGETS, sizes } from "../../bench/sizes.js";
import { kclRows } from "../../support/dynoxide.js";
import { root, scratch } from "../../support/paths.js";
import { run } from "../../support/processes.js";
import { installedProject, tarball } from "../../support/tarball.js";
import { entries, manifest, modules, quietEnv } from "./support/tools.js";

const project = await installedProject();
const installed = join(project, "node_modules/leasekit");
const require = createRequire(join(project, "main.js"));

test("publint is clean", async () => {
  await run(join(modules, ".bin/publint"), ["run", await tarball(), "--strict"], { env: quietEnv });
});

test("arethetypeswrong is clean for every entry that has code", async () => {
  const only = entries.map((entry) => entry.replace("leasekit", "."));
  const args = [await tarball(), "--no-definitely-typed", "--entrypoints", ...only];
  assert.match(await run(join(modules, ".bin/attw"), args, { env: quietEnv }), /No problems found/);
});

test("every export, and every member of one, has documentation", () => {
  const ts = createRequire(join(root, "js/package.json"))("typescript");
  const files = entries.map((entry) => join(installed, manifest.exports[entry.replace("leasekit", ".")].types));
  const program = ts.createProgram(files, { module: ts.ModuleKind.Node16, types: [] });
  const checker = program.getTypeChecker();
  const bare = new Set();
  for (const file of files) {
    for (const alias of checker.getExportsOfModule(checker.getSymbolAtLocation(program.getSourceFile(file)))) {
      const symbol = alias.flags & ts.SymbolFlags.Alias ? checker.getAliasedSymbol(alias) : alias;
      const isPublic = ({ name }) => !/^(#|__|name$)/.test(name);
      const members = [...(symbol.members?.values() ?? [])].filter((it) => !(it.flags & ts.SymbolFlags.TypeParameter));
      for (const item of [symbol, ...members.filter(isPublic)]) {
        if (item.getDocumentationComment(checker).length === 0) bare.add(`${symbol.name}.${item.name}`);
      }
    }
  }
  assert.deepEqual([...bare], []);
});

test("the modules are within their budgets of size", async () => {
  const measured = await sizes(project);
  for (const [name, most] of Object.entries(BUDGETS)) {
    assert.ok(measured[name] <= most, `${name} is ${measured[name]} bytes gzipped, and may be ${most}`);
  }
});

test("jco makes a host from the packaged component alone, which shares a key and plans as ours does", async () => {
  assert.deepEqual(readdirSync(join(installed, "wit")), readdirSync(join(root, "bindings/wit")));
  const folder = scratch();
  const { files, imports } = await transpileBytes(readFileSync(require.resolve("leasekit/component.wasm")), {
    name: "leasekit",
  });
  assert.deepEqual(imports, []);
  for (const [name, content] of Object.entries({ ...files, "package.json": '{ "type": "module" }' })) {
    mkdirSync(dirname(join(folder, name)), { recursive: true });
    writeFileSync(join(folder, name), content);
  }
  const core = await import(pathToFileURL(join(folder, "leasekit.js")));
  const { shareOneKey } = await import("./programs/foreign-host.js");
  const { token, row } = shareOneKey(core, "a");
  assert.deepEqual([token > 0n, row.checkpoint.S, row.leaseOwner], [true, "SHARD_END", undefined]);

  const body = new TextEncoder().encode(JSON.stringify({ Items: kclRows("compat-steady.leases.json") }));
  for (const planner of ["balanced", "kcl"]) {
    const settings = { table: "leases", worker: "me", fleet: [], planner };
    const { memo } = core.plan.plan(settings, [{ tag: "dynamodb", val: body }], 0n, undefined);
    const theirs = core.plan.plan(settings, [{ tag: "dynamodb", val: body }], 13_000n, memo);
    const ours = require("leasekit/plan").plan({ ...settings, rows: body, now: 13_000, memo });
    const gist = ({ takes, memo }) => [memo, takes.map(({ reason, token, call }) => `${reason} ${token} ${call.body}`)];
    assert.deepEqual([gist(theirs), theirs.takes[0].reason], [gist(ours), "expired"]);
  }
});
