// Shows that the checks can fail. A scratch copy of the core gets every mutant, each behind a switch, so that it is
// built once. The real sources hold no such switch.
import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { appendFileSync, cpSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { root } from "../support/paths.js";
import { mutants as ofHeartbeats } from "./heartbeat-mutants.mjs";
import { mutants as ofLeases } from "./mutants.mjs";
import { mutants as ofScheduler } from "./scheduler-mutants.mjs";
import { mutants as ofSemaphores } from "./semaphore-mutants.mjs";

const mutants = [...ofLeases, ...ofHeartbeats, ...ofScheduler, ...ofSemaphores];
const copy = join(root, "target/sabotage");
/** A mutant must be caught by a seed that the real code passes. */
const [, SEEDS] = readFileSync(join(root, "tests/checks/release/simulator"), "utf8").match(/^fixed_seeds=(\d+)$/m);
const SWITCH = `
fn is_on(mutant: usize) -> bool {
    static NUMBER: std::sync::OnceLock<usize> = std::sync::OnceLock::new();
    mutant == *NUMBER.get_or_init(|| std::env::var("MUTANT").unwrap().parse().unwrap())
}`;

function cargo(mutant, command, ...words) {
  const env = {
    ...process.env,
    MUTANT: mutant,
    CARGO_TARGET_DIR: join(copy, "target"),
    CARGO_PROFILE_SIM_OPT_LEVEL: 1,
  };
  const all = [command, "--quiet", "--profile", "sim", ...words];
  const { status, stdout, stderr } = spawnSync("cargo", all, { cwd: copy, encoding: "utf8", env, maxBuffer: 1 << 28 });
  return { status, output: stdout + stderr };
}

const runTests = (mutant, [target, ...filter]) =>
  cargo(mutant, "test", "--workspace", "--test", target, "--", ...filter);

for (const part of ["core", "tests/sim", "tests/fixtures", "Cargo.lock"]) {
  rmSync(join(copy, part), { recursive: true, force: true });
  cpSync(join(root, part), join(copy, part), { recursive: true });
}
const manifest = readFileSync(join(root, "Cargo.toml"), "utf8")
  .replace(/^members = \[[^\]]*\]/m, 'members = ["core", "tests/sim"]')
  .replace(/^default-members = .*$/m, "");
writeFileSync(join(copy, "Cargo.toml"), manifest);
appendFileSync(join(copy, "core/src/lib.rs"), SWITCH);
for (const [number, { edits }] of mutants.entries()) {
  for (const [file, sound, broken] of edits) {
    const path = join(copy, "core/src", file);
    const source = readFileSync(path, "utf8");
    assert.equal(source.split(sound).length, 2, `${file} no longer has exactly one ${JSON.stringify(sound)}`);
    writeFileSync(path, source.replace(sound, broken.replace(/\bON\b/g, `crate::is_on(${number})`)));
  }
}

test("with no mutant on, the copy passes", () => {
  for (const tests of new Set(mutants.flatMap(({ tests }) => tests?.join(" ") ?? []))) {
    const { status, output } = runTests(mutants.length, tests.split(" "));
    assert.equal(status, 0, output.slice(-3000));
  }
});

for (const [number, { name, promises, tests }] of mutants.entries()) {
  test(name, (t) => {
    const { output } = tests ? runTests(number, tests) : cargo(number, "run", "--", "seeds", "0", SEEDS);
    const verdict = tests
      ? "^    [\\w:]+\n\ntest result: FAILED"
      : `^promise [${promises.join("")}] is broken: .*\nseed \\d+ failed$`;
    const caught = output.match(new RegExp(verdict, "m"));
    assert.ok(caught, `nothing caught it:\n${output.slice(-2000)}`);
    t.diagnostic(caught[0].trim().replace(/\n+/, "; "));
  });
}
