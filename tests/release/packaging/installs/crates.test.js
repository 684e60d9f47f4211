// The crates as `cargo package` makes them, used from outside the checkout.
import assert from "node:assert/strict";
import { copyFileSync, existsSync, mkdirSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { startDynoxide } from "../../../support/dynoxide.js";
import { component, root, scratch } from "../../../support/paths.js";
import { run, start } from "../../../support/processes.js";
import { until } from "../../../support/wait.js";
import { startPostgres, urlAt } from "../../../system/postgres/server.js";
import { environment } from "../../../system/streams/fleet.js";
import { startKinesis } from "../../../system/streams/streams.js";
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
  const dependencies =
    features &&
    `leasekit = { version = "${crates[0].version}", features = ${JSON.stringify(features)} }
     tokio = { version = "1", features = ["macros", "rt-multi-thread", "test-util"] }`;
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
     ${dependencies ?? ""}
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

/** Builds one of the packaged examples as a crate of its own, with the manual's `cargo add` lines, and returns its path. */
async function buildExample(name) {
  const manual = readFileSync(join(root, "docs/rust.md"), "utf8");
  const row = manual.split("\n").find((line) => line.startsWith("|") && line.split("|")[1].includes(`\`${name}\``));
  const lines = [...manual.match(/^cargo add .*/gm), ...(row.match(/cargo add [^`]*/g) ?? [])];
  const folder = await newCrate(`example-${name}`, "");
  copyFileSync(join(folder, `leasekit/examples/${name}.rs`), join(folder, "src/main.rs"));
  for (const line of lines) await cargo(folder, ...line.replace("--git URL", "--path leasekit").split(" ").slice(1));
  await cargo(folder, "build");
  return join(target, "debug", `example-${name}`);
}

test("the example for tenants shares them between two processes", async () => {
  const [program, cwd] = [await buildExample("tenants"), scratch()];
  const lines = (await Promise.all([0, 1].map(() => run(program, [], { cwd })))).join("").trim().split("\n");
  assert.equal(new Set(lines).size, 9);
});

test("the example for locks migrates each time, and reports once", async () => {
  const [program, cwd] = [await buildExample("lock"), scratch()];
  const day = () => Math.floor(Date.now() / 86_400_000);
  const [firstDay, output] = [day(), (await Promise.all([0, 1, 2].map(() => run(program, [], { cwd })))).join("")];
  assert.equal(output.match(/migrated/g).length, 3);
  assert(output.match(/wrote the report/g).length <= 1 + day() - firstDay, output);
});

test("the example for PostgreSQL writes each row once", async (t) => {
  const [program, database] = [await buildExample("postgres"), await startPostgres()];
  t.after(database.stop);
  await database.query("CREATE TABLE pages (tenant text, page integer)");
  const env = { ...quietEnv, DATABASE_URL: urlAt(database.port) };
  const outputs = await Promise.all([0, 1].map(() => run(program, [], { env })));
  assert.equal(outputs.join("").match(/copied page/g).length, 6);
});

test("the example for Kinesis prints a stream, and stops at Ctrl-C", async (t) => {
  const [program, dynamo, kinesis] = [await buildExample("kinesis"), await startDynoxide(), await startKinesis()];
  t.after(() => Promise.all([dynamo.stop(), kinesis.stop()]));
  const stream = await kinesis.createStream(2);
  await stream.produce(10);
  const worker = start(program, [stream.name], { env: environment(dynamo, stream) });
  await until(
    () => worker.output,
    () => worker.output.match(/^key-\d: \d$/gm)?.length === 10,
  );
  worker.signal("SIGINT");
  assert.equal((await worker.exited).code, 0);
});
