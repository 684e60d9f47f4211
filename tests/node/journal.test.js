import assert from "node:assert/strict";
import { writeFileSync } from "node:fs";
import { test } from "node:test";
import { Journal } from "../support/journal.js";

/** Each event is "EVENT WORKER TOKEN COUNT". */
function violations(events, options) {
  const journal = new Journal();
  const lines = events.split(", ").map((event) => event.replace(/(\S+) (\S+) (\S+) (\S+)/, "$1\t$2\tk\t$3\t1:$4\n"));
  writeFileSync(journal.path, lines.join(""));
  return journal.violations(options).join("\n");
}

test("the journal's checker passes a handoff and a crash, and catches each broken promise", () => {
  const first = "start a 1 0, work a 1 1, ack a 1 1";
  const crashed = { interrupted: ["a"] };
  assert.equal(violations(`${first}, end a 1 1, start b 2 1`), "");
  assert.equal(violations(`${first}, work a 1 2, start b 2 1`, crashed), "");
  assert.match(violations(`${first}, start b 2 1`), /had not ended/);
  assert.match(violations(`${first}, start b 2 1, work a 1 2`, crashed), /both ran at once/);
  assert.match(violations(`${first}, start b 1 1`, crashed), /token did not grow/);
  assert.match(violations(`${first}, start b 2 0`, crashed), /1 was acknowledged/);
  assert.match(violations(`${first}, start b 2 5`, crashed), /only 1 was done/);
  assert.match(violations(`${first}, work a 1 2, end a 1 2, start b 2 1`), /replayed 1/);
});
