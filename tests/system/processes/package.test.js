import assert from "node:assert/strict";
import { existsSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { homedir } from "node:os";
import { join } from "node:path";
import { test } from "node:test";
import { build } from "esbuild";
import { component, root, scratch } from "../../support/paths.js";
import { run } from "../../support/processes.js";
import { installedProject, newProject } from "../../support/tarball.js";

const JOB = `share(memory(), { keys: ["a"] }, async (lease) => { console.log(lease.key); await lease.finish(); })`;
const evaluate = (cwd, code) => run(process.execPath, ["--input-type=module", "-e", code], { cwd });

test("import and require give one copy of everything", async () => {
  const output = await evaluate(
    await installedProject(),
    `import { share, memory, LeaseLost, StoreError } from "leasekit";
     import { createRequire } from "node:module";
     const require = createRequire(process.cwd() + "/");
     console.log(require("leasekit").LeaseLost === LeaseLost, require("leasekit/store").StoreError === StoreError);
     await ${JOB};`,
  );
  assert.equal(output, "true true\na\n");
});

for (const format of ["esm", "cjs"]) {
  test(`a single-file ${format} bundle needs no node_modules and no Node built-in`, async () => {
    const outfile = join(scratch(), format === "esm" ? "job.mjs" : "job.cjs");
    const stdin = {
      contents: `import { share, memory } from "leasekit"; ${JOB}`,
      resolveDir: await installedProject(),
    };
    await build({ stdin, bundle: true, platform: "neutral", format, outfile });
    assert.equal(await run(process.execPath, [outfile]), "a\n");
  });
}

test("without the drivers the main entry works, and each store says what to install", async () => {
  const output = await evaluate(
    await newProject({ drivers: [] }),
    `import { share, memory } from "leasekit";
     import { sqlite } from "leasekit/sqlite";
     import { dynamodb } from "leasekit/dynamodb";
     await ${JOB};
     try { sqlite("leases.db") } catch (error) { console.log(error.message) }
     try { dynamodb({ client: {}, table: "leases" }) } catch (error) { console.log(error.message) }`,
  );
  assert.match(output, /^a\n.*not installed.*npm install better-sqlite3.*\n.*npm install @aws-sdk\/client-dynamodb/);
});

test("the package has the component, its WIT and the licence, and no install script or build path", async () => {
  const folder = join(await installedProject(), "node_modules/leasekit");
  assert.deepEqual(readFileSync(join(folder, "wasm/component.wasm")), readFileSync(component));
  assert.ok(readdirSync(join(folder, "wit")).some((file) => file.endsWith(".wit")));
  assert.ok(existsSync(join(folder, "LICENSE")));
  const { scripts, dependencies } = JSON.parse(readFileSync(join(folder, "package.json")));
  assert.deepEqual([dependencies, Object.keys(scripts).filter((name) => /install/.test(name))], [undefined, []]);
  for (const binary of ["wasm/core.wasm", "wasm/component.wasm"]) {
    for (const path of [root, `${homedir()}/.`]) assert.ok(!readFileSync(join(folder, binary)).includes(path), path);
  }
});

test("a strict TypeScript project accepts the types, with real clients", async () => {
  const project = await installedProject();
  writeFileSync(
    join(project, "typed.ts"),
    `import { DynamoDBClient } from "@aws-sdk/client-dynamodb";
     import { type Hold, share } from "leasekit";
     import { dynamodb } from "leasekit/dynamodb";
     const store = dynamodb({ client: new DynamoDBClient(), table: "leases" });
     await share(store, { keys: async () => ["a"], logger: console }, (lease: Hold) => lease.token + 1n);
     // @ts-expect-error: a string is not a list of keys
     await share(store, { keys: "a" }, () => {});`,
  );
  const modules = join(root, "js/node_modules");
  const flags = "--strict --noEmit --skipLibCheck --module nodenext --target es2022 --types node".split(" ");
  const typeRoots = ["--typeRoots", join(modules, "@types")];
  assert.equal(await run(join(modules, ".bin/tsc"), [...flags, ...typeRoots, "typed.ts"], { cwd: project }), "");
});
