// Every entry of the npm package, read from its declarations. It also demands that each name is documented.
import assert from "node:assert/strict";
import { createRequire } from "node:module";
import { join } from "node:path";
import { root } from "../support/paths.js";

const require = createRequire(join(root, "js/package.json"));
const ts = require("typescript");
const printer = ts.createPrinter({ removeComments: true });

export function typescriptSurface() {
  const { exports, engines, peerDependencies } = require("./package.json");
  const entries = Object.entries(exports).map(([path, { types }]) => [
    `leasekit${path.slice(1)}`,
    types && join(root, "js", types),
  ]);
  const files = entries.map(([, file]) => file).filter(Boolean);
  const program = ts.createProgram(files, { module: ts.ModuleKind.Node16, types: [] });
  const checker = program.getTypeChecker();
  const resolve = (symbol) => (symbol.flags & ts.SymbolFlags.Alias ? checker.getAliasedSymbol(symbol) : symbol);
  const exportsOf = (file) => checker.getExportsOfModule(checker.getSymbolAtLocation(program.getSourceFile(file)));
  const exported = new Set(files.flatMap(exportsOf).map(resolve));

  const faults = [];
  const check = (place, node) => {
    // An error's `name` and a constructor are described with their class.
    if (
      !node.jsDoc &&
      !ts.isConstructorDeclaration(node) &&
      !(ts.isPropertyDeclaration(node) && node.name.text === "name")
    ) {
      faults.push(`${place} has no documentation`);
    }
  };
  const checkTypes = (place, node) => {
    const name = node.typeName ?? (ts.isExpressionWithTypeArguments(node) && node.expression);
    const type = name && resolve(checker.getSymbolAtLocation(name));
    const isOurs = type?.declarations?.[0].getSourceFile().fileName.startsWith(join(root, "js/dist"));
    if (isOurs && !exported.has(type) && !(type.flags & ts.SymbolFlags.TypeParameter)) {
      faults.push(`${place} uses ${type.name}, which no entry exports`);
    }
    ts.forEachChild(node, (child) => checkTypes(place, child));
  };

  const lines = entries.flatMap(([entry, file]) => [
    `entry ${entry}`,
    ...(file ? exportsOf(file) : []).flatMap((symbol) =>
      resolve(symbol).declarations.flatMap((node) => {
        const place = `${entry} ${symbol.name}`;
        const members = (node.members ?? []).filter(({ name }) => !name || !ts.isPrivateIdentifier(name));
        for (const part of [node, ...members]) check(`${place} ${part.name?.getText()}`, part);
        checkTypes(place, node);
        return describe(node, members).map((line) => `${place}: ${line}`);
      }),
    ),
  ]);
  assert.deepEqual(faults, []);
  return [...lines, ...Object.entries({ ...engines, ...peerDependencies }).map((pair) => `needs ${pair.join(" ")}`)];
}

/** A line for each member of a class, an interface or a union. */
function describe(node, members) {
  const whole = print(node).replace(/^export (declare )?/, "");
  if (node.members) return [whole.replace(/ \{.*/, ""), ...members.map(print)];
  if (!ts.isTypeAliasDeclaration(node)) return [whole];
  const unions = [];
  const find = (type) => {
    if (ts.isUnionTypeNode(type)) unions.push(type);
    else if (!ts.isTypeLiteralNode(type)) ts.forEachChild(type, find);
  };
  find(node.type);
  if (unions.length !== 1) return [whole];
  return [whole.replace(print(unions[0]), "…"), ...unions[0].types.map((type) => `| ${print(type)}`)];
}

function print(node) {
  return printer.printNode(ts.EmitHint.Unspecified, node, node.getSourceFile()).replace(/\s+/g, " ").trim();
}
