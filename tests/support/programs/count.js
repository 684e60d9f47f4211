// A Node worker that counts until it is told to wind up. See journal.js. It is copied into an installed project.

import { appendFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { share } from "leasekit";

const { store: address, ...options } = JSON.parse(process.argv[2]);
const { JOURNAL, WORKER, PAUSE_SECONDS } = process.env;

async function open() {
  if (address.startsWith("sqlite:")) return (await import("leasekit/sqlite")).sqlite(address.slice("sqlite:".length));
  const { DynamoDBClient } = await import("@aws-sdk/client-dynamodb");
  const { dynamodb } = await import("leasekit/dynamodb");
  return dynamodb({ client: new DynamoDBClient(), table: address.slice("dynamodb://".length) });
}

const stop = new AbortController();
process.on("SIGTERM", () => stop.abort());

await share(await open(), { ...options, worker: WORKER, signal: stop.signal, logger: console }, async (lease) => {
  const note = (event, cursor) =>
    appendFileSync(JOURNAL, `${[event, WORKER, lease.key, lease.token, cursor].join("\t")}\n`);
  let [, base = "1", count = 0] = /^(\d+)(?::(\d+))?$/.exec(lease.cursor ?? "") ?? [];
  note("start", lease.cursor ?? "");
  while (lease.held && !lease.signal.aborted) {
    const cursor = `${base}:${++count}`;
    note("work", cursor);
    await lease.checkpoint(cursor);
    note("ack", cursor);
    await sleep(PAUSE_SECONDS * 1000, undefined, { signal: lease.signal }).catch(() => {});
  }
  note("end", `${base}:${count}`);
});
