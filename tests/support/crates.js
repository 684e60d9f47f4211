// The crates as `cargo package` makes them, for use from outside the checkout.
import { copyFileSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { root, scratch, target } from "./paths.js";
import { fakeAws, run } from "./processes.js";

export const cargo = (cwd, ...args) =>
  run("cargo", ["--quiet", ...args], { cwd, env: { ...fakeAws(), CARGO_TARGET_DIR: target } });

const { packages } = JSON.parse(await cargo(root, "metadata", "--no-deps", "--format-version=1"));
export const crates = packages.filter(({ publish }) => publish === null);

// The tests' builds are the verification. Cargo's own would build every dependency once more.
await cargo(root, "package", "--no-verify", "--allow-dirty", ...crates.flatMap(({ name }) => ["--package", name]));

/**
 * A new crate with these programs, by name, and these `cargo add` lines. The packaged crates stand in for published ones,
 * and those in `members` are in its workspace.
 */
export async function newCrate(programs, lines, members = []) {
  const folder = scratch();
  for (const { name, version } of crates) {
    mkdirSync(join(folder, name));
    const archive = join(target, `package/${name}-${version}.crate`);
    await run("tar", ["-xmzf", archive, "--strip-components=1", "-C", join(folder, name)]);
  }
  mkdirSync(join(folder, "src/bin"), { recursive: true });
  for (const [name, source] of Object.entries(programs)) writeFileSync(join(folder, `src/bin/${name}.rs`), source);
  // With the checkout's versions and profiles, much of what it has built is reused.
  copyFileSync(join(root, "Cargo.lock"), join(folder, "Cargo.lock"));
  const profiles = readFileSync(join(root, "Cargo.toml"), "utf8").match(/^\[profile\.dev[\s\S]*?\n\n/gm);
  writeFileSync(
    join(folder, "Cargo.toml"),
    `[package]
     name = "user"
     edition = "2024"
     [workspace]
     members = ${JSON.stringify(members)}
     exclude = ${JSON.stringify(crates.map(({ name }) => name).filter((name) => !members.includes(name)))}
     [patch.crates-io]
     leasekit = { path = "leasekit" }
     leasekit-core = { path = "leasekit-core" }
     ${profiles.join("")}`,
  );
  for (const line of lines) await cargo(folder, ...line.replace("--git URL", "--path leasekit").split(" ").slice(1));
  return folder;
}
