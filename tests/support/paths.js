import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { fileURLToPath } from "node:url";

export const root = fileURLToPath(new URL("../..", import.meta.url));
export const target = resolve(root, process.env.CARGO_TARGET_DIR ?? "target");
/** Made by `tests/build`. */
export const command = join(root, "target/programs/leasekit");
/** Made by `tests/python/setup`. */
export const python = join(root, "target/python/bin/python");
/** Made by `bindings/build`. */
export const component = join(root, "target/leasekit.wasm");

let parent;

/** A new folder outside the checkout, removed when this process exits. */
export function scratch() {
  if (!parent) {
    parent = mkdtempSync(join(tmpdir(), "leasekit-test-"));
    process.on("exit", () => {
      try {
        rmSync(parent, { recursive: true, force: true, maxRetries: 3 });
      } catch (error) {
        // A dying process, such as one of Chromium's, can still be adding files.
        if (error.code !== "ENOTEMPTY") throw error;
      }
    });
  }
  return mkdtempSync(join(parent, "t"));
}
