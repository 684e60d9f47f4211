// Shows that the tests of transactions can fail: each must catch its condition of the fence when that is broken.
import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { root } from "../../support/paths.js";
import { mutants } from "./fence-mutants.js";

const { NODE_TEST_CONTEXT: _, ...outside } = process.env;
const files = ["transactions", "exactly-once"].map((name) => join(root, `tests/system/postgres/${name}.test.js`));

for (const [number, [name, , , catcher]] of mutants.entries()) {
  test(name, () => {
    const words = catcher.replace(/^READ COMMITTED: |, which writes.*/, "");
    const file = files.find((it) => readFileSync(it, "utf8").includes(words));
    const env = { ...outside, LEASEKIT_FENCE_MUTANT: number, LEASEKIT_PATIENCE_MS: 20_000 };
    const flags = ["--test-reporter=tap", `--test-name-pattern=${catcher}`];
    const { stdout } = spawnSync(process.execPath, [...flags, file], { env, encoding: "utf8" });
    assert.doesNotMatch(stdout, /no longer has exactly one|syntax error/);
    assert.match(stdout, new RegExp(`not ok \\d+ - ${catcher}`));
  });
}
