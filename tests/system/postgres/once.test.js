// `leasekit once` on each store that processes can share.
import assert from "node:assert/strict";
import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { after, describe, test } from "node:test";
import { startDynoxide } from "../../support/dynoxide.js";
import { command, scratch } from "../../support/paths.js";
import { run, start } from "../../support/processes.js";
import { sleep, until } from "../../support/wait.js";
import { startPostgres, urlAt } from "./server.js";

const [dynamo, database] = await Promise.all([startDynoxide(), startPostgres()]);
after(() => Promise.all([dynamo.stop(), database.stop()]));

/** No run of these tests can cross the edge of a period. */
const hours = (new Date().getUTCHours() + 12) % 24;
const DAILY = ["--every", "1day", "--offset", `${hours}h`, "--time-zone", "UTC"];

for (const store of ["sqlite:leases.db", "dynamodb://runs", urlAt(database.port)]) {
  describe(store.split(":")[0], () => {
    const options = { cwd: scratch(), env: dynamo.env };
    const once = (name, script) =>
      start(
        command,
        [
          "once",
          name,
          ...DAILY,
          "--store",
          store,
          "--lease-duration",
          "6s",
          "--",
          "sh",
          "-c",
          `echo "$LEASEKIT_PERIOD" >>${name}; ${script}`,
        ],
        options,
      );
    const runs = (name) =>
      existsSync(join(options.cwd, name)) ? readFileSync(join(options.cwd, name), "utf8").trim().split("\n") : [];
    const codeOf = async (caller) => {
      await until(
        () => `a caller to exit:\n${caller.output}`,
        () => !caller.running,
      );
      return (await caller.closed).code;
    };

    test("ten callers within two seconds run the command once", async () => {
      const callers = await Promise.all(
        Array.from({ length: 10 }, (_, n) => sleep(n * 200).then(() => once("ten", "sleep 1"))),
      );
      for (const caller of callers) assert([0, 75].includes(await codeOf(caller)), caller.output);
      const late = once("ten", "");
      assert.deepEqual([await codeOf(late), runs("ten").length], [0, 1]);
      assert(late.output.includes(`is done already for "${runs("ten")[0]}"`), late.output);
    });

    test("a run that is killed, stopped or fails is made again by the next call", async () => {
      const killed = once("again", "sleep 600");
      await until("the first run", () => runs("again").length === 1);
      assert.equal(await codeOf(once("again", "")), 75);
      await killed.kill();
      const stopped = once("again", "trap 'exit 0' TERM; touch ready; sleep 600 & wait");
      await until("the second run", () => existsSync(join(options.cwd, "ready")));
      assert.equal((await stopped.stop()).code, 143);
      assert.equal(await codeOf(once("again", "exit 9")), 9);
      assert.match(await run(command, ["status", "--store", store], options), /again .*:00:00Z: not done, begun at/);
      assert.deepEqual(
        [await codeOf(once("again", "")), await codeOf(once("again", "")), runs("again").length],
        [0, 0, 4],
      );
    });
  });
}
