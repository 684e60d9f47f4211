import { copyFileSync, readFileSync, writeFileSync } from "node:fs";
import { basename, dirname, join, resolve } from "node:path";
import { build } from "esbuild";
import { scratch } from "../../../support/paths.js";
import { modules } from "./tools.js";

/** What the job returns wherever it runs. */
export const EXPECTED = { first: ["unproven"], later: ["expired a true"], done: ["a", "b"], empty: [] };

/** The source of a module that loads each of `entries`, and defines `job()`, which plans and shares. */
export function jobSource(entries, { commonjs = false } = {}) {
  const load = (entry, n) =>
    commonjs ? `const entry${n} = require("${entry}");` : `import * as entry${n} from "${entry}";`;
  const all = entries.map((entry, n) => `"${entry}": entry${n}`).join(", ");
  const body = readFileSync(new URL("../programs/job.js", import.meta.url), "utf8").replace("export ", "");
  return `${entries.map(load).join("\n")}\n${body}\nconst job = () => runJob({ ${all} });\n`;
}

export const PRINT = "job().then((result) => console.log(JSON.stringify(result)));";

/**
 * Bundles `contents` into a new folder, and returns it with the names of the WASM modules beside `main.js`.
 * As on the platforms, a WASM import stays an import unless `wasmAs` gives the code that replaces it.
 */
export async function bundle(project, contents, { wasmAs, ...options } = {}) {
  const [folder, wasm] = [scratch(), []];
  const plugin = (bundler) => {
    bundler.onResolve({ filter: /\.wasm(\?module)?$/ }, ({ path, resolveDir }) => {
      const file = resolve(resolveDir, path.replace("?module", ""));
      const name = `${basename(dirname(file))}-${basename(file)}`;
      copyFileSync(file, join(folder, name));
      wasm.push({ name, specifier: path });
      return wasmAs ? { path: name, namespace: "wasm" } : { path: `./${name}`, external: true };
    });
    bundler.onLoad({ filter: /./, namespace: "wasm" }, ({ path }) => ({ contents: wasmAs(path) }));
  };
  const { outputFiles } = await build({
    stdin: { contents, resolveDir: project },
    bundle: true,
    write: false,
    format: "esm",
    platform: "browser",
    logLevel: "silent",
    nodePaths: [modules],
    plugins: [{ name: "wasm", setup: plugin }],
    ...options,
  });
  writeFileSync(join(folder, "main.js"), outputFiles[0].text);
  return { folder, wasm, code: outputFiles[0].text };
}
