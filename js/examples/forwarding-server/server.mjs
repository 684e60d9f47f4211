// Counts the requests for each of 300 tenants. Any server takes any request, and forwards it to the tenant's holder.
//
//   node server.mjs web-1 8001 & node server.mjs web-2 8002 & node server.mjs web-3 8003 &
//   curl localhost:8001/tenant-42
//   leasekit drain web-1 --execute
import { once } from "node:events";
import { createServer } from "node:http";
import { setTimeout as sleep } from "node:timers/promises";
import { Monitor, share } from "leasekit";
import { sqlite } from "leasekit/sqlite";

/** @typedef {{ status: number, body: string }} Answer */

const [worker = "web", port = "0"] = process.argv.slice(2);
const leaseDurationMs = Number(process.env.LEASE_DURATION_MS ?? 10_000);
const keys = Array.from({ length: 300 }, (_, n) => ({ key: `tenant-${n}`, weight: n < 6 ? 100 : 1 }));
const names = new Set(keys.map(({ key }) => key));
const monitor = new Monitor();
/** @type {Map<string, { hold: import("leasekit").Hold, count: number }>} */
const tenants = new Map();

/** It tells the sender that nothing was done, so trying again is safe. */
const NOT_HERE = { status: 421, body: "this server does not hold the tenant\n" };

/** @type {(key: string, id: string) => Promise<Answer>} */
async function serve(key, id) {
  const tenant = tenants.get(key);
  // The sender only had a hint. This is the check that counts.
  if (!tenant?.hold.held) return NOT_HERE;
  const count = ++tenant.count;
  const body = JSON.stringify({ id, key, count, worker, token: String(tenant.hold.token) });
  console.log(body);
  // A former holder's checkpoint is refused, so no count is ever given out twice.
  await tenant.hold.checkpoint(String(count));
  return { status: 200, body: `${body}\n` };
}

/** @type {(key: string, id: string) => Promise<Answer>} */
async function forward(key, id) {
  const address = monitor.holderOf(key)?.address;
  if (!address) return NOT_HERE;
  try {
    const headers = { "x-forwarded-by": worker, "x-request-id": id };
    const response = await fetch(`${address}/${key}`, { headers, signal: AbortSignal.timeout(leaseDurationMs) });
    return { status: response.status, body: await response.text() };
  } catch (error) {
    // After any other failure the request may have been served, and must not be sent again.
    if (error.cause?.code === "ECONNREFUSED") return NOT_HERE;
    throw error;
  }
}

/** @type {(request: import("node:http").IncomingMessage) => Promise<Answer>} */
async function route({ url = "/", headers }) {
  const [key, id] = [url.slice(1), String(headers["x-request-id"] ?? "")];
  if (key === "healthz") return { status: monitor.snapshot().healthy ? 200 : 503, body: "" };
  if (!names.has(key)) return { status: 404, body: "there is no such tenant\n" };
  // Forwarding only once keeps two stale hints from making a loop.
  if (headers["x-forwarded-by"]) return serve(key, id);
  for (const giveUpAt = performance.now() + leaseDurationMs / 2; performance.now() < giveUpAt; await sleep(50)) {
    const answer = await (tenants.has(key) ? serve(key, id) : forward(key, id));
    if (answer.status !== NOT_HERE.status) return answer;
  }
  return { status: 503, body: "nobody holds the tenant just now\n" };
}

const server = createServer(async (request, response) => {
  const { status, body } = await route(request).catch((error) => ({ status: 502, body: `${error.message}\n` }));
  response.writeHead(status).end(body);
});
await once(server.listen(Number(port), "127.0.0.1"), "listening");
const address = `http://127.0.0.1:${server.address().port}`;
console.error(`${worker} listens on ${address}`);

const stop = new AbortController();
for (const signal of ["SIGINT", "SIGTERM"]) process.once(signal, () => stop.abort());
const options = { keys, worker, address, monitor, leaseDurationMs, heartbeats: true, signal: stop.signal };
await share(sqlite("leasekit.db"), options, async (hold) => {
  tenants.set(hold.key, { hold, count: Number(hold.cursor ?? 0) });
  await once(hold.signal, "abort");
  tenants.delete(hold.key);
});
server.close();
