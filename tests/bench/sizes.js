import { readFileSync } from "node:fs";
import { resolve } from "node:path";
import { gzipSync } from "node:zlib";
import { build } from "esbuild";

/** In bytes, gzipped. The main entry is all that `share` loads. */
export const BUDGETS = {
  "plan entry, precompiled": 150_000,
  "plan entry, inline": 150_000,
  "main entry, precompiled": 450_000,
  "main entry, inline": 450_000,
};

const gzipped = (content) => gzipSync(content, { level: 9 }).length;

/** A minified bundle of all that an entry exports, with the WASM files that it imports. */
async function entrySize(project, entry, conditions) {
  let wasm = 0;
  const setup = (bundler) =>
    bundler.onResolve({ filter: /\.wasm$/ }, ({ path, resolveDir }) => {
      wasm += gzipped(readFileSync(resolve(resolveDir, path)));
      return { external: true };
    });
  const { outputFiles } = await build({
    stdin: { contents: `export * from "${entry}";`, resolveDir: project },
    bundle: true,
    minify: true,
    write: false,
    format: "esm",
    conditions,
    plugins: [{ name: "wasm", setup }],
  });
  return gzipped(outputFiles[0].contents) + wasm;
}

/** Measures the package that is installed in `project`. */
export async function sizes(project) {
  const module = (file) => gzipped(readFileSync(resolve(project, "node_modules/leasekit/wasm", file)));
  return {
    "plan entry, precompiled": await entrySize(project, "leasekit/plan", ["workerd"]),
    "plan entry, inline": await entrySize(project, "leasekit/plan", []),
    "main module": module("core.wasm"),
    "wake entry": await entrySize(project, "leasekit/wake", ["workerd"]),
    "dynamodb module": module("dynamodb/core.wasm"),
    "operate module": module("operate/core.wasm"),
    "postgres module": module("postgres/core.wasm"),
    "scheduler module": module("scheduler/core.wasm"),
    "main entry, precompiled": await entrySize(project, "leasekit", ["workerd"]),
    "main entry, inline": await entrySize(project, "leasekit", []),
  };
}
