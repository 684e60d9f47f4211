// A folder may import only from folders in lower rows. docs/architecture.md has the picture.
import { readdirSync, readFileSync } from "node:fs";
import { dirname, join, normalize, sep } from "node:path";
import { root } from "./support/paths.js";

/** The lowest row first. Names without an extension are folders or single files. */
const LAYERS = {
  "core/src": [
    "base",
    "store",
    "lease",
    "fleet",
    "hold balance",
    "stores",
    "worker lock plan kcl",
    "stream scheduler",
    "operate testing",
    "boundary",
    "lib",
  ],
  "host/src": [
    "base",
    "store engine hold",
    "monitor stream",
    "worker recipes operate kcl plan directory",
    "scheduler",
    "postgres",
    "kinesis dynamodb_streams testing url",
    "lib",
  ],
  "js/src": [
    "base",
    "engine",
    "store",
    "dynamodb sqlite postgres share wake",
    "stream recipes operate kcl plan directory scheduler",
    "kinesis dynamodb-streams testing",
    "index",
  ],
};
/** What the core's root hands out from `base`. */
const FROM_BASE = ["Millis", "Now"];

/** The first name of each path in a tree such as `{a::b, c::{d, e}}`. */
function heads(tree) {
  let flat = tree.replace(/^\{/, "");
  while (/\{[^{}]*\}/.test(flat)) flat = flat.replace(/\{[^{}]*\}/g, "");
  return flat.split(",").flatMap((path) => path.match(/\w+/)?.[0] ?? []);
}

function rustImports(file, source) {
  const code = source.replace(/\/\/.*/g, "").split("#[cfg(test)]\nmod tests {")[0];
  const depth = file.split(sep).length - Number(file.endsWith("mod.rs"));
  const toRoot = `(?:crate::|(?<!super::)(?:super::){${depth}})`;
  const trees = code.matchAll(new RegExp(`${toRoot}(\\{[^;]*|\\w+)`, "g"));
  return [...trees].flatMap(([, tree]) => heads(tree)).map((name) => (FROM_BASE.includes(name) ? "base" : name));
}

function typescriptImports(file, source) {
  const paths = [...source.matchAll(/from "(\.[^"]*)"/g)].map(([, path]) => normalize(join(dirname(file), path)));
  return paths.filter((path) => !path.startsWith("..")).map(folderOf);
}

function folderOf(file) {
  return file.split(/[/\\.]/)[0];
}

const faults = [];
for (const [tree, rows] of Object.entries(LAYERS)) {
  const rowOf = (folder) => rows.findIndex((row) => row.split(" ").includes(folder));
  const files = readdirSync(join(root, tree), { recursive: true }).filter((file) => /(?<!tests)\.(rs|ts)$/.test(file));
  for (const file of files) {
    const [own, source] = [folderOf(file), readFileSync(join(root, tree, file), "utf8")];
    if (rowOf(own) < 0) faults.push(`${tree}/${file} is in no layer; add ${own} to tests/layers.js`);
    for (const used of new Set(file.endsWith(".rs") ? rustImports(file, source) : typescriptImports(file, source))) {
      const isLower = rowOf(used) >= 0 && rowOf(used) < rowOf(own);
      if (used !== own && !isLower) faults.push(`${tree}/${file} imports ${used}, which is not a folder below ${own}`);
    }
  }
}
for (const fault of faults) console.error(fault);
process.exitCode = Number(faults.length > 0);
