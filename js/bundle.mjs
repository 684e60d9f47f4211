// Makes leasekit/plan one file for each kind of runtime, so that it loads quickly, and without a bundler.
import { build } from "esbuild";

/** The platform compiles the file, so the import stays. */
const precompiled = {
  name: "precompiled",
  setup(bundler) {
    bundler.onResolve({ filter: /\.wasm(\?module)?$/ }, ({ path }) => ({
      path: path.replace("./", "../../wasm/plan/"),
      external: true,
    }));
  },
};

for (const condition of ["node", "workerd", "edge-light", "browser"]) {
  const isNode = condition === "node";
  await build({
    absWorkingDir: import.meta.dirname,
    entryPoints: ["src/plan/index.ts"],
    outfile: `dist/plan/${condition}.${isNode ? "js" : "mjs"}`,
    bundle: true,
    format: isNode ? "cjs" : "esm",
    platform: isNode ? "node" : "neutral",
    target: "es2022",
    conditions: [condition],
    plugins: [precompiled],
  });
}
