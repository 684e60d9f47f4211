import assert from "node:assert/strict";
import { join } from "node:path";
import { describe, test } from "node:test";
import { command, component, root } from "../../support/paths.js";
import { run, start } from "../../support/processes.js";

const careless = [process.execPath, join(import.meta.dirname, "careless-host.js")];
const PASSED = /^ok {2}alone\nok {2}handoff\nok {2}lost reply\nok {2}pause\nok {2}kill\nok {2}stop$/m;
const withoutLog = (output) => output.replace(/^".*\n/gm, "");

describe("leasekit conform", { concurrency: 4 }, () => {
  test("passes the example host", async () => {
    const host = [join(root, "target/programs/example-host"), component];
    assert.match(withoutLog(await run(command, ["conform", "--", ...host])), PASSED);
  });

  test("passes a host on one thread", async () => {
    assert.match(await run(command, ["conform", "--", ...careless]), PASSED);
  });

  for (const duty of ["deadline", "timer", "wind-up", "extend", "seed", "stop", "save", "start", "protocol"]) {
    test(`names the duty of a host that breaks it: ${duty}`, async () => {
      const trial = start(command, ["conform", "--", ...careless, duty]);
      assert.equal((await trial.closed).code, 1, trial.output);
      assert.match(trial.output, new RegExp(`leasekit: the host breaks the duty "${duty}"`));
    });
  }

  test("says so when the host ends at once", async () => {
    await assert.rejects(run(command, ["conform", "--", "false"]), /it ended early, with exit status: 1/);
  });
});
