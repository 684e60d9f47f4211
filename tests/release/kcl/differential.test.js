import assert from "node:assert/strict";
import { dirname, join } from "node:path";
import { test } from "node:test";
import { command } from "../../support/paths.js";
import { run } from "../../support/processes.js";
import { java } from "./java.js";

const HISTORIES = 10_000;

for (const release of ["2.7.2", "3.5.1"]) {
  test(`the kcl planner takes as many leases as KCL ${release}, from the same candidates`, async (t) => {
    const [program, args] = java(release, "Differential");
    const generator = join(dirname(command), "kcl-histories");
    const pipeline = [`set -o pipefail; "$0" ${HISTORIES} | "$@"`, generator, program, ...args];
    const output = await run("bash", ["-c", ...pipeline]);
    const tally = Object.fromEntries(
      Array.from(output.matchAll(/^(\w+) (\d+)$/gm), ([, name, n]) => [name, Number(n)]),
    );
    t.diagnostic(JSON.stringify(tally));
    assert.deepEqual([tally.histories, tally.predicates], [HISTORIES, HISTORIES]);
    for (const rule of ["Nothing", "VeryOld", "Available", "Steal"]) assert.ok(tally[rule] > 1_000, `${rule} is rare`);
  });
}
