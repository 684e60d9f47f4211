import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdirSync, readFileSync, rmSync } from "node:fs";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { test } from "node:test";
import { root } from "../support/paths.js";

const [, command] = readFileSync(join(root, "README.md"), "utf8").match(/```sh\n(.*?)\n```/s);

/** Runs it until every key has printed twice, and returns each key's first number. */
async function firstNumbers(cwd) {
  const child = spawn("sh", ["-c", `exec ${command}`], { cwd, stdio: ["ignore", "pipe", "inherit"] });
  const numbers = {};
  for await (const line of createInterface(child.stdout)) {
    const [key, number] = line.split(" ");
    numbers[key] = [...(numbers[key] ?? []), Number(number)];
    if (Object.values(numbers).filter((printed) => printed.length > 1).length === 4) break;
  }
  child.kill();
  assert.deepEqual(await once(child, "exit"), [0, null]);
  return ["a", "b", "c", "d"].map((key) => numbers[key][0]);
}

test("the README's first command counts on four keys, and resumes from its checkpoints", async () => {
  // Cargo finds the workspace from any folder inside it, and the leases land in this one.
  const folder = join(root, "target/first-command");
  rmSync(folder, { recursive: true, force: true });
  mkdirSync(folder, { recursive: true });
  assert.deepEqual(await firstNumbers(folder), [1, 1, 1, 1]);
  assert.ok((await firstNumbers(folder)).every((number) => number > 1));
});
