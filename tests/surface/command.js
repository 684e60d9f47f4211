// The commands with their arguments, flags, defaults and exit statuses, read from their help.
import { join } from "node:path";
import { root } from "../support/paths.js";
import { run } from "../support/processes.js";

const command = join(process.env.CARGO_TARGET_DIR ?? join(root, "target"), "debug/leasekit");

export async function commandSurface() {
  const names = entries(await run(command, ["-h"]), "Commands").map((entry) => entry.split(" ")[0]);
  const lines = [];
  for (const name of names.filter((name) => name !== "help")) {
    const help = await run(command, [name, "-h"]);
    const settings = [...entries(help, "Arguments"), ...entries(help, "Options")].map((entry) =>
      [entry.split("  ")[0], ...(entry.replace(/ +/g, " ").match(/\[(default|possible values): .*?\]/g) ?? [])].join(
        " ",
      ),
    );
    const statuses = entries(help, "Exit status").map((entry) => `exits with ${entry.split("  ")[0]}`);
    const variables = (help.match(/\bLEASEKIT_\w+/g) ?? []).map((variable) => `$${variable}`);
    lines.push(...[...settings, ...statuses, ...variables].map((line) => `${name}: ${line}`));
  }
  return lines;
}

/** The entries under a heading. Lines that are indented further continue one. */
function entries(help, heading) {
  const section = help.split(`\n${heading}:\n`)[1]?.split("\n\n")[0];
  return (
    section
      ?.replace(/\n {7,}/g, "  ")
      .trimEnd()
      .split("\n") ?? []
  ).map((entry) => entry.trim());
}
