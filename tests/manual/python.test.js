// The manual's examples in Python, on the interpreter TEST_PYTHON. `tests/manual/wheel` installs the package for it.
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { after, test } from "node:test";
import { python, scratch } from "../support/paths.js";
import { run } from "../support/processes.js";
import { written } from "./pages.js";
import { startServers } from "./servers.js";

const interpreter = process.env.TEST_PYTHON ?? python;
const [servers, folder] = [await startServers(), scratch()];
after(servers.stop);

for (const example of written("python")) {
  const file = join(folder, `${example.name.replaceAll("-", "_")}.py`);
  writeFileSync(file, example.code);
  test(`${example.name} prints what it says`, (t) => servers.checkPrints(t, example, interpreter, ["-u", file]));
}

test("the Python examples pass strict mypy", async () => {
  await run(python, ["-m", "mypy", "--strict", "--python-executable", interpreter, "."], { cwd: folder });
});
