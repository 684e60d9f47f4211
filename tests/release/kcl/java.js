import { join } from "node:path";
import { root } from "../../support/paths.js";

export const RELEASES = ["2.7.2", "3.1.3", "3.5.1"];

/** The program and arguments that run a driver from java/ on one KCL release. tests/release/kcl/build prepares them. */
export function java(release, driver, ...args) {
  return [
    join(root, "target/kcl/java"),
    [`@${join(root, "target/kcl", release, "options")}`, driver, ...args.map(String)],
  ];
}
