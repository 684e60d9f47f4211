// The component's interfaces. A type is one line, because any change to it breaks a host.
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { root } from "../support/paths.js";

export function witSurface() {
  const folder = join(root, "bindings/wit");
  return readdirSync(folder).flatMap((file) => {
    const source = readFileSync(join(folder, file), "utf8")
      .replace(/\/\/.*/g, "")
      .replace(/\s+/g, " ")
      .replace(/, \}/g, " }");
    const [scopes, lines] = [[], []];
    const parts = /(?:interface|world|resource) [\w%-]+ \{|\}|(?:record|variant|enum|flags) [^}]*\}|[^ ][^;]*;/g;
    for (const [part] of source.matchAll(parts)) {
      if (part === "}") scopes.pop();
      else if (part.endsWith("{")) scopes.push(part.slice(0, -2));
      else lines.push([...scopes, part].join(": "));
    }
    return lines;
  });
}
