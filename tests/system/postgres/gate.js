import { connect, createServer } from "node:net";
import { freePort } from "../../support/processes.js";

/**
 * A loopback relay before a server, closed after the test `t`. It refuses connections until `listen()`.
 *
 * `delayMs` is how long a new connection waits; with `Infinity` it is never answered.
 * `forget()` silences the connections that are open, as a NAT does.
 */
export async function newGate(t, port, settings = {}) {
  const [clients, forgotten] = [new Set(), new WeakSet()];
  const server = createServer({ noDelay: true }, (client) => {
    clients.add(client);
    gate.accepted++;
    gate.mostOpen = Math.max(gate.mostOpen, clients.size);
    const early = [];
    let upstream;
    const pass = (data) => forgotten.has(client) || upstream.write(data);
    const link = () => {
      if (client.destroyed) return;
      upstream = connect({ port, host: "127.0.0.1", noDelay: true }).on("error", () => {});
      upstream.on("data", (data) => forgotten.has(client) || client.write(data)).on("close", () => client.end());
      early.forEach(pass);
    };
    if (gate.delayMs < Infinity) setTimeout(link, gate.delayMs);
    client.on("error", () => {}).on("data", (data) => (upstream ? pass(data) : early.push(data)));
    client.on("close", () => clients.delete(client) && upstream?.end());
  });
  const gate = {
    port: await freePort(),
    delayMs: 0,
    accepted: 0,
    mostOpen: 0,
    ...settings,
    listen: () => new Promise((resolve) => server.listen(gate.port, "127.0.0.1", () => resolve(gate))),
    forget() {
      for (const client of clients) forgotten.add(client);
    },
    drop() {
      for (const client of clients) client.destroy();
    },
  };
  t.signal.addEventListener("abort", () => server.close() && gate.drop());
  return gate;
}

export const startGate = async (...args) => (await newGate(...args)).listen();
