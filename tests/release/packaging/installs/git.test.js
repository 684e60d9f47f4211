// Installs from a git URL. They build from source, in the checkout's target folder so that most of it is built already.
import assert from "node:assert/strict";
import { mkdirSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { pathToFileURL } from "node:url";
import { root, scratch, target } from "../../../support/paths.js";
import { run } from "../../../support/processes.js";
import { EXPECTED, jobSource, PRINT } from "../support/job.js";
import { entries, quietEnv } from "../support/tools.js";

/** The working tree as one commit. The path is always the same, or cargo would keep a new copy of every run's build. */
async function snapshot() {
  const repository = join(target, "snapshot.git");
  rmSync(repository, { recursive: true, force: true });
  mkdirSync(repository, { recursive: true });
  await run("git", ["init", "--bare", repository]);
  const identity = ["-c", "user.name=test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false"];
  const git = (...args) =>
    run("git", [...identity, "--git-dir", repository, "--work-tree", root, ...args], { cwd: root });
  await git("add", "--all");
  await git("commit", "--quiet", "--no-verify", "--message", "Snapshot");
  return pathToFileURL(repository).href;
}

const url = await snapshot();
const env = { ...quietEnv, CARGO_TARGET_DIR: target };

test("npm installs the package from a git URL, with every entry", async () => {
  const cwd = scratch();
  writeFileSync(join(cwd, "package.json"), '{ "private": true }');
  await run("npm", ["install", "--no-audit", "--no-fund", `git+${url}`], { cwd, env });
  writeFileSync(join(cwd, "job.mjs"), jobSource(entries) + PRINT);
  assert.deepEqual(JSON.parse(await run(process.execPath, ["job.mjs"], { cwd })), EXPECTED);
  assert.deepEqual(readdirSync(join(cwd, "node_modules/leasekit/js")), ["dist", "package.json", "wasm", "wit"]);
});

test("cargo installs the command from a git URL, and it runs a job and plans", async () => {
  const cwd = scratch();
  const asTheTestsAreBuilt = ["--debug", "--features", "tokio/test-util"];
  const install = ["install", "--quiet", "--locked", "--root", cwd, "--git", url, "leasekit-cli"];
  await run("cargo", [...install, ...asTheTestsAreBuilt], { cwd, env });
  const leasekit = (...args) => run(join(cwd, "bin/leasekit"), args, { cwd });
  await leasekit("run", "--keys", "a,b", "--", "sh", "-c", 'echo "$LEASEKIT_KEY" >> done; echo finish >&3');
  assert.deepEqual([...new Set(readFileSync(join(cwd, "done"), "utf8").trim().split("\n"))].sort(), ["a", "b"]);
  const scan = join(root, "tests/fixtures/kcl-rows/compat-steady.leases.json");
  assert.equal(JSON.parse(await leasekit("plan", scan, "--worker", "me", "--json")).takes[0].reason, "handoff");
});
