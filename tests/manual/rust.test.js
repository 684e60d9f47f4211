// The manual's examples in Rust, on the packaged crates, with the dependencies that the manual says to add.
import { join } from "node:path";
import { after, test } from "node:test";
import { cargo, newCrate } from "../support/crates.js";
import { target } from "../support/paths.js";
import { cargoAdds, pages, read, written } from "./pages.js";
import { startServers } from "./servers.js";

const examples = written("rust");
const beside = pages
  .filter((page) => page !== "docs/guides/rust.md")
  .flatMap((page) => read(page).match(/(?<=`)cargo add [^`]+/g) ?? []);
const programs = Object.fromEntries(examples.map(({ name, code }) => [name, code]));
await cargo(await newCrate(programs, [...cargoAdds("Kinesis", "DynamoDB Streams"), ...beside]), "build");

const servers = await startServers();
after(servers.stop);
for (const example of examples) {
  test(`${example.name} prints what it says`, (t) =>
    servers.checkPrints(t, example, join(target, "debug", example.name), []));
}
