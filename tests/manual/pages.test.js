// The manual's links, and its tables of options and errors against the npm package.
import assert from "node:assert/strict";
import { existsSync, readdirSync } from "node:fs";
import { dirname, join } from "node:path";
import { test } from "node:test";
import * as leasekit from "leasekit";
import { consume } from "leasekit/kinesis";
import { plan } from "leasekit/plan";
import { scheduler } from "leasekit/scheduler";
import { root } from "../support/paths.js";
import { blocks, packageReadmes, pages, read, written } from "./pages.js";

test("every block is in a language that is checked, or is plain text", () => {
  const known = ["js", "ts", "python", "rust", "sh", "console", "json", "text"];
  assert.deepEqual(
    blocks.filter(({ language }) => !known.includes(language)),
    [],
  );
  for (const { code } of written("json")) JSON.parse(code);
});

test("every link leads somewhere, and the README lists every page", () => {
  const anchor = (heading) =>
    heading
      .toLowerCase()
      .replace(/[^\w -]/g, "")
      .replaceAll(" ", "-");
  const prose = (file) => read(file).replace(/```.*?```/gs, "");
  const anchors = (file) => [...prose(file).matchAll(/^#+ (.*)/gm)].map(([, heading]) => anchor(heading));
  const broken = pages.flatMap((page) =>
    [...prose(page).matchAll(/\]\((?!https?:)([^)#]*)#?([^)]*)\)/g)].flatMap(([link, path, part]) => {
      const target = path ? join(dirname(page), path) : page;
      return existsSync(join(root, target)) && (!part || anchors(target).includes(part)) ? [] : `${page}: ${link}`;
    }),
  );
  const isListed = (page) => packageReadmes.includes(page) || read("README.md").includes(`](${page})`);
  assert.deepEqual(
    { broken, unlisted: pages.slice(1).filter((page) => !isListed(page)) },
    { broken: [], unlisted: [] },
  );
});

/** The names in the first column of the tables right under these headings. */
function named(page, ...headings) {
  const sections = read(`docs/reference/${page}.md`).split(/^#+ /m);
  const rows = headings.flatMap((it) => sections.find((text) => text.startsWith(`${it}\n`)).match(/^\|[^|]*/gm));
  const names = rows.flatMap((cell) => cell.match(/(?<=`)\w+(?=`)/g) ?? []);
  return [...new Set(names)].filter((name) => !["kind", "reason"].includes(name)).sort();
}

test("the tables of options name exactly those that each call takes", async () => {
  const [store, wrong, handler] = [leasekit.memory(), { wrong: 1 }, () => {}];
  const [worker, recipe] = ["Every worker", "Locks, elections and once"];
  const calls = [
    [() => leasekit.share(store, wrong, handler), worker, "Balancing", "Sharing keys"],
    [() => consume(store, wrong, handler), worker, "Balancing", "Streams"],
    [() => scheduler(store, "a").runDue(wrong, handler), worker, "The scheduler"],
    [() => leasekit.lock(store, "a", wrong), recipe, "A lock"],
    [() => leasekit.election(store, "a", wrong), recipe, "An election"],
    [() => leasekit.once(store, "a", wrong, handler), recipe, "Once"],
    [() => plan(wrong), "Take plans"],
  ];
  const differences = [];
  for (const [call, ...headings] of calls) {
    const { message } = await (async () => call())().catch((error) => error);
    const [taken, listed] = [message.split("choose from ")[1].split(", "), named("options", ...headings)];
    differences.push(...taken.filter((it) => !listed.includes(it)).map((it) => `"${headings.at(-1)}" lacks ${it}`));
    differences.push(...listed.filter((it) => !taken.includes(it)).map((it) => `${call} does not take ${it}`));
  }
  assert.deepEqual(differences, []);
});

test("the tables of errors name exactly the package's errors, kinds and reasons", async () => {
  const { exports } = JSON.parse(read("js/package.json"));
  const entries = Object.keys(exports).filter((entry) => exports[entry].types);
  const modules = await Promise.all(entries.map((entry) => import(`leasekit${entry.slice(1)}`)));
  const errors = modules.flatMap(Object.entries).filter(([, it]) => it?.prototype instanceof Error);
  const types = [...new Set(["TypeError", "RangeError", ...errors.map(([name]) => name)])].sort();
  assert.deepEqual(named("errors", "Types"), types);

  const files = readdirSync(join(root, "js/dist"), { recursive: true }).filter((file) => file.endsWith(".d.ts"));
  const declarations = files.filter((file) => file !== "engine/messages.d.ts").map((file) => read(`js/dist/${file}`));
  const union = (type) =>
    declarations
      .join("")
      .match(new RegExp(`type ${type} =[^;]*`))[0]
      .match(/(?<=")\w+(?=")/g);
  assert.deepEqual(named("errors", "The kinds of StoreError"), union("StoreErrorKind").sort());
  assert.deepEqual(named("errors", "The reasons of LeaseLost"), union("EndReason").sort());
  assert.deepEqual(named("errors", "The reasons of WindUp"), union("WindUpReason").sort());
});
