import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { root } from "../support/paths.js";

export const read = (file) => readFileSync(join(root, file), "utf8");

export const packageReadmes = ["js", "bindings/python", "host", "host/cli", "core"].map((it) => `${it}/README.md`);

export const pages = [
  "README.md",
  "CONTRIBUTING.md",
  "CHANGELOG.md",
  ...readdirSync(join(root, "docs"), { recursive: true })
    .filter((file) => file.endsWith(".md"))
    .map((file) => `docs/${file}`),
  ...packageReadmes,
];

/** Every fenced block. One whose first line names a `file` is part of a story, and has a test of its own. */
export const blocks = pages.flatMap((page) =>
  [...read(page).matchAll(/^ *```(.*?)\n(.*?)^ *```/gms)].map(([, language, code], index) => ({
    page,
    language,
    code,
    name: `${page.replace(/^docs\/|\.md$/g, "").replaceAll("/", "-")}-${index + 1}`.toLowerCase(),
    file: code.match(/^\/\/ ([\w-]+\.\w+)\n/)?.[1],
  })),
);

export const written = (...languages) => blocks.filter(({ language }) => languages.includes(language));

/** The `cargo add` lines that the manual gives for these rows of its table of features. */
export function cargoAdds(...needs) {
  const rows = needs.map((need) => read("docs/guides/rust.md").match(new RegExp(`^\\| ${need} \\|.*`, "m"))[0]);
  return [...read("docs/install.md").match(/^cargo add .*/gm), ...(rows.join().match(/cargo add [^`]*/g) ?? [])];
}
