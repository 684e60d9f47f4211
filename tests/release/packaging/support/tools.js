import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { root } from "../../../support/paths.js";
import { fakeAws } from "../../../support/processes.js";

export const modules = join(root, "tests/release/packaging/node_modules");
export const manifest = JSON.parse(readFileSync(join(root, "js/package.json")));

/** Every entry that has code, as it is imported. */
export const entries = Object.keys(manifest.exports)
  .filter((entry) => manifest.exports[entry].types)
  .map((entry) => `leasekit${entry.slice(1)}`);

/** The others need files or sockets. */
export const edgeEntries = entries.filter((entry) => !/\/(sqlite|etcd|zookeeper)$/.test(entry));

/** No tool reports home or looks for updates. */
export const quietEnv = { ...fakeAws(), DO_NOT_TRACK: "1", DENO_NO_UPDATE_CHECK: "1", NO_COLOR: "1" };

/** The packages' own install scripts, which would link these, are not run. */
export function binary(name) {
  const { platform, arch } = process;
  const path = join(
    modules,
    {
      bun: `@oven/bun-${platform}-${arch.replace("arm64", "aarch64")}/bin/bun`,
      deno: `@deno/${platform}-${arch}${platform === "linux" ? "-glibc" : ""}/deno`,
      workerd: `@cloudflare/workerd-${platform}-${arch.replace("x64", "64")}/bin/workerd`,
    }[name],
  );
  if (!existsSync(path)) throw new Error(`${path} is missing; run js/install tests/release/packaging`);
  return path;
}
