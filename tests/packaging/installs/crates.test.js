// The crates as `cargo package` makes them, used from outside the checkout.
import assert from "node:assert/strict";
import { copyFileSync, existsSync, mkdirSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { component, root, scratch } from "../../support/paths.js";
import { run } from "../../support/processes.js";
import { quietEnv, target } from "../support/tools.js";

const cargo = (cwd, ...args) =>
  run("cargo", ["--quiet", ...args], { cwd, env: { ...quietEnv, CARGO_TARGET_DIR: target } });
const { packages } = JSON.parse(await cargo(root, "metadata", "--no-deps", "--format-version=1"));
const crates = packages.filter(({ publish }) => publish === null);

// The builds below are the verification. Cargo's own would build every dependency once more.
await cargo(root, "package", "--no-verify", "--allow-dirty", ...crates.flatMap(({ name }) => ["--package", name]));

const example = readFileSync(join(root, "README.md"), "utf8").match(/^```rust.*\n([\s\S]*?fn main[\s\S]*?)^```/m)[1];

/** A workspace of the example and `members`, in which the packaged crates stand in for published ones. */
async function newCrate(name, source, features, members = []) {
  const folder = scratch();
  for (const { name, version } of crates) {
    mkdirSync(join(folder, name));
    const archive = join(target, `package/${name}-${version}.crate`);
    await run("tar", ["-xmzf", archive, "--strip-components=1", "-C", join(folder, name)]);
  }
  const others = crates.map(({ name }) => name).filter((name) => !members.includes(name));
  mkdirSync(join(folder, "src"));
  writeFileSync(join(folder, "src/main.rs"), source);
  // With the checkout's versions, profiles and features of tokio, what it has built is reused.
  copyFileSync(join(root, "Cargo.lock"), join(folder, "Cargo.lock"));
  const profiles = readFileSync(join(root, "Cargo.toml"), "utf8").match(/^\[profile\.dev[\s\S]*?\n\n/gm);
  writeFileSync(
    join(folder, "Cargo.toml"),
    `[package]
     name = "${name}"
     edition = "2024"
     [dependencies]
     leasekit = { version = "${crates[0].version}", features = ${JSON.stringify(features)} }
     tokio = { version = "1", features = ["macros", "rt-multi-thread", "test-util"] }
     [workspace]
     members = ${JSON.stringify(members)}
     exclude = ${JSON.stringify(others)}
     [patch.crates-io]
     leasekit = { path = "leasekit" }
     leasekit-core = { path = "leasekit-core" }
     ${profiles.join("")}`,
  );
  return folder;
}

/** Builds and runs the example, and returns its distinct lines without the tokens and counts. */
async function linesOf(folder, name, ...bins) {
  await cargo(folder, "build", "--workspace", ...[name, ...bins].flatMap((bin) => ["--bin", bin]));
  const output = await run(join(target, "debug", name), [], { cwd: folder });
  return [...new Set(output.replace(/\d+/g, "N").trim().split("\n"))].sort();
}

let nativeLines;

test("a new crate runs the README's example", async () => {
  const folder = await newCrate("readme-native", example, []);
  assert.ok(readdirSync(join(folder, "leasekit/wit")).includes("world.wit"));
  for (const { name } of crates) assert.ok(existsSync(join(folder, name, "LICENSE")), `${name} has no licence`);
  nativeLines = await linesOf(folder, "readme-native");
  assert.notDeepEqual(nativeLines, [""]);
});

test("the example does the same on the component, and the packaged command builds", async () => {
  const hosted = example.replace(
    /\.run\(/,
    `.component(leasekit::Component::from_file(${JSON.stringify(component)})?)$&`,
  );
  assert.notEqual(hosted, example);
  const folder = await newCrate("readme-component", hosted, ["component"], ["leasekit-cli"]);
  assert.deepEqual(await linesOf(folder, "readme-component", "leasekit"), nativeLines);
});
