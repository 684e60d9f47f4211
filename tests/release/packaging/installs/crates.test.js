// The packaged crates, each with no more than the features that the manual gives.
import assert from "node:assert/strict";
import { existsSync, readdirSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { cargoAdds, read, written } from "../../../manual/pages.js";
import { cargo, crates, newCrate } from "../../../support/crates.js";
import { startDynoxide } from "../../../support/dynoxide.js";
import { component, scratch, target } from "../../../support/paths.js";
import { run, start } from "../../../support/processes.js";
import { until } from "../../../support/wait.js";
import { startPostgres, urlAt } from "../../../system/postgres/server.js";
import { environment } from "../../../system/streams/fleet.js";
import { startKinesis } from "../../../system/streams/streams.js";
import { quietEnv } from "../support/tools.js";

test("the crate's first example runs on the component too, and the packaged command builds", async () => {
  const { code } = written("rust").find(({ page }) => page === "host/README.md");
  const hosted = code.replace(".run(", `.component(leasekit::Component::from_file(${JSON.stringify(component)})?)$&`);
  assert.notEqual(hosted, code);
  const lines = [...cargoAdds(), "cargo add --git URL leasekit --features component"];
  const folder = await newCrate({ hosted }, lines, ["leasekit-cli"]);
  assert.ok(readdirSync(join(folder, "leasekit/wit")).includes("world.wit"));
  for (const { name } of crates) {
    for (const file of ["LICENSE", "README.md"])
      assert.ok(existsSync(join(folder, name, file)), `${name} has no ${file}`);
  }
  await cargo(folder, "build", "--workspace", "--bin", "hosted", "--bin", "leasekit");
  assert.match(await run(join(target, "debug/hosted"), [], { cwd: folder }), /^acme resumes after None$/m);
});

/** Builds one of the crate's examples as a crate of its own, and returns its path. */
async function buildExample(name, ...needs) {
  const programs = { [`example-${name}`]: read(`host/examples/${name}.rs`) };
  await cargo(await newCrate(programs, cargoAdds(...needs)), "build");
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
  const [program, database] = [await buildExample("postgres", "PostgreSQL"), await startPostgres()];
  t.after(database.stop);
  await database.query("CREATE TABLE pages (tenant text, page integer)");
  const env = { ...quietEnv, DATABASE_URL: urlAt(database.port) };
  const outputs = await Promise.all([0, 1].map(() => run(program, [], { env })));
  assert.equal(outputs.join("").match(/copied page/g).length, 6);
});

test("the example for Kinesis prints a stream, and stops at Ctrl-C", async (t) => {
  const [program, dynamo, kinesis] = [
    await buildExample("kinesis", "Kinesis"),
    await startDynoxide(),
    await startKinesis(),
  ];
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
