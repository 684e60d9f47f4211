// A contender that the tests drive line by line: contender.js lock|elect STORE NAME LEASE_MS

import { createInterface } from "node:readline";
import { election, lock } from "leasekit";
import { open } from "../support/open.js";

const [role, store, name, leaseMs] = process.argv.slice(2);
const backend = await open(store, process.env.AWS_ENDPOINT_URL_DYNAMODB);
const options = { leaseDurationMs: Number(leaseMs) };
const acquire =
  role === "lock"
    ? lock(backend, name, options).acquire
    : election(backend, name, { ...options, value: "node" }).campaign;

let turn;
const commands = {
  async acquire() {
    turn = await acquire();
    return `acquired ${turn.token}`;
  },
  add: async (number) => `sum ${Number(number) + 1} ${turn.held}`,
  release: () =>
    turn.release().then(
      () => "released true",
      () => "released false",
    ),
};
for await (const line of createInterface({ input: process.stdin })) {
  const [command, argument] = line.split(" ");
  console.log(await commands[command](argument).catch((error) => `failed ${error.message}`));
}
