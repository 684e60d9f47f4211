import { mkdirSync, readdirSync, symlinkSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { root, scratch } from "./paths.js";
import { run } from "./processes.js";

const DRIVERS = ["better-sqlite3", "@aws-sdk/client-dynamodb"];

let packed;
let installed;

/**
 * The path of the tarball, packed once per process. The check has run `js/build --complete` already, and
 * running it again here would rewrite files that other tests are reading.
 */
export function tarball() {
  packed ??= (async () => {
    const folder = scratch();
    await run("npm", ["pack", "--ignore-scripts", "--pack-destination", folder], { cwd: join(root, "js") });
    return join(folder, readdirSync(folder)[0]);
  })();
  return packed;
}

/** A new project outside the checkout, with the tarball installed. The drivers are linked: one needs its native build. */
export async function newProject({ drivers = DRIVERS } = {}) {
  const project = scratch();
  writeFileSync(join(project, "package.json"), '{ "private": true, "type": "module" }');
  await run("npm", ["install", "--ignore-scripts", "--no-audit", "--no-fund", await tarball()], { cwd: project });
  for (const driver of drivers) {
    const link = join(project, "node_modules", driver);
    mkdirSync(dirname(link), { recursive: true });
    symlinkSync(join(root, "js/node_modules", driver), link);
  }
  return project;
}

/** One such project with both drivers, shared by the tests of this process. */
export function installedProject() {
  installed ??= newProject();
  return installed;
}
