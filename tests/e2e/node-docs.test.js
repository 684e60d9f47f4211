import assert from "node:assert/strict";
import { readFileSync, writeFileSync } from "node:fs";
import { basename, join } from "node:path";
import { after, before, test } from "node:test";
import { startDynoxide } from "../support/dynoxide.js";
import { root, scratch } from "../support/paths.js";
import { run } from "../support/processes.js";
import { installedProject } from "../support/tarball.js";

let dynamo;
before(async () => {
  dynamo = await startDynoxide();
});
after(() => dynamo.stop());

for (const page of ["README", "docs/node", "docs/stores", "docs/locks", "docs/operate", "docs/monitoring"]) {
  const examples = [...readFileSync(join(root, `${page}.md`), "utf8").matchAll(/^```js\n(.*?)^```/gms)];
  assert.ok(examples.length > 0);
  for (const [index, [, code]] of examples.entries()) {
    test(`example ${index + 1} of ${page}.md prints what it says`, async () => {
      const file = join(await installedProject(), `${basename(page)}-${index}.js`);
      writeFileSync(file, code);
      const output = await run(process.execPath, [file], { cwd: scratch(), env: dynamo.env });
      const promised = [...code.matchAll(/\/\/ Prints: (.*)/g)].map(([, text]) => text);
      assert.ok(promised.length > 0);
      for (const text of promised) assert.ok(output.includes(text), `${text} is not in:\n${output}`);
    });
  }
}
