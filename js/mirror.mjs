// Writes the repository's top-level package.json from this folder's. npm installs a git URL only from the top level.
import { readFileSync, writeFileSync } from "node:fs";

const manifest = JSON.parse(readFileSync(new URL("package.json", import.meta.url), "utf8"));
const { name, version, license, type, engines, main, types, exports, typesVersions } = manifest;
const paths = JSON.parse(JSON.stringify({ main, types, exports, typesVersions }).replace(/([:[])"\.\//g, '$1"./js/'));
const mirror = {
  name,
  version,
  description: "For installs from a git URL. js/mirror.mjs writes this file from js/package.json.",
  license,
  private: true,
  type,
  engines,
  ...paths,
  files: ["package.json", ...manifest.files].map((file) => `js/${file}`),
  scripts: { prepare: "js/build --complete && node js/mirror.mjs" },
  peerDependencies: manifest.peerDependencies,
  peerDependenciesMeta: manifest.peerDependenciesMeta,
};
writeFileSync(new URL("../package.json", import.meta.url), `${JSON.stringify(mirror, null, 2)}\n`);
