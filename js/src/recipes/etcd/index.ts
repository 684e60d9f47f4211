/** HTTP to etcd's JSON gateway. The core writes the requests and reads the responses. */

import * as http from "node:http";
import * as https from "node:https";
import { createSecureContext, type SecureContext } from "node:tls";
import { checkOptions, checkText, explain, wrongType } from "../../base/arguments.js";
import type { HttpCall, TurnReply as Reply } from "../../engine/messages.js";
import { type Backend, type Connection, TRANSPORT, type Transport, unavailable } from "../backend.js";
import { readCredentials } from "../credentials.js";

/** A request that is given up sooner says nothing about its connection. */
const SILENCE_MS = 250;

/** How to reach an etcd cluster. */
export interface EtcdOptions {
  /** The members' client URLs, such as `https://etcd-1:2379`. After a failure the next one is used. */
  readonly endpoints: string | readonly string[];
  /** The user to authenticate as. */
  readonly user?: string | undefined;
  /** That user's password. */
  readonly password?: string | undefined;
  /** The authorities to trust instead of Node's, in PEM. */
  readonly ca?: string | Uint8Array | undefined;
  /** A client certificate, in PEM. */
  readonly cert?: string | Uint8Array | undefined;
  /** That certificate's private key, in PEM. */
  readonly key?: string | Uint8Array | undefined;
}

/** An etcd cluster, where a lock takes turns with `etcdctl lock` and an election with `etcdctl elect`. */
export function etcd(options: EtcdOptions | string): Backend {
  const given = typeof options === "string" ? { endpoints: options } : options;
  const { endpoints, user, password } = checkOptions("etcd's options", given, [
    "endpoints",
    "user",
    "password",
    "ca",
    "cert",
    "key",
  ]);
  const list: unknown = typeof endpoints === "string" ? endpoints.split(",") : endpoints;
  if (!Array.isArray(list)) throw wrongType("endpoints", endpoints, 'URLs, such as ["http://etcd-1:2379"]');
  const cluster = {
    endpoints: list.map((endpoint) => checkText("an endpoint", endpoint).trim()),
    ...readCredentials(user, password),
  };
  const plain = new http.Agent({ keepAlive: true });
  const secure = new https.Agent({ keepAlive: true, secureContext: readTls(given) });
  const connection: Connection = (request, reply) =>
    "http" in request ? post(request.http, { plain, secure }, reply) : () => {};
  const transport: Transport = {
    // Logging the back end must not show the password.
    get protocol() {
      return { etcd: cluster };
    },
    use: (_signal, work) => work(connection),
  };
  return { [TRANSPORT]: transport };
}

function readTls({ ca, cert, key }: EtcdOptions): SecureContext | undefined {
  if (ca === undefined && cert === undefined && key === undefined) return undefined;
  if ((cert === undefined) !== (key === undefined)) throw new TypeError("give both cert and key, or neither");
  const pem = (name: string, value: string | Uint8Array | undefined): string | undefined => {
    const text = value === undefined ? undefined : Buffer.from(value).toString();
    if (text?.includes("-----BEGIN") === false) throw new RangeError(`${name} is not PEM; give the file's contents`);
    return text;
  };
  const settings = { ca: pem("ca", ca), cert: pem("cert", cert), key: pem("key", key) };
  try {
    return createSecureContext(settings);
  } catch (cause) {
    throw new RangeError(`etcd's TLS settings cannot work: ${explain(cause)}`, { cause });
  }
}

function post(
  call: HttpCall,
  agents: Record<"plain" | "secure", http.Agent>,
  reply: (reply: Reply) => void,
): () => void {
  const [{ request }, agent] = call.url.startsWith("https:") ? [https, agents.secure] : [http, agents.plain];
  const headers = call.authorization ? { authorization: call.authorization } : {};
  const fail = (cause: unknown): void => reply(unavailable(cause));
  const sentAt = performance.now();
  let isAnswered = false;
  try {
    const outgoing = request(call.url, { method: "POST", agent, headers }, (response) => {
      isAnswered = true;
      const pass = (body: Uint8Array): void => reply({ http: { status: response.statusCode ?? 0, body } });
      const chunks: Buffer[] = [];
      response.on("data", (chunk: Buffer) => (call.stream ? pass(chunk) : chunks.push(chunk)));
      response.on("end", () => (call.stream ? fail("the stream ended") : pass(Buffer.concat(chunks))));
      response.on("error", fail);
    });
    outgoing.on("error", fail).end(call.body);
    return () => {
      // Connections that were idle meanwhile may be just as dead, and each would cost a timeout to find out.
      if (!isAnswered && performance.now() > sentAt + SILENCE_MS) {
        for (const socket of Object.values(agent.freeSockets).flat()) socket?.destroy();
      }
      // Node sends a request only after this turn of the loop, and a release must not wait for its watch to close.
      setImmediate(() => outgoing.destroy());
    };
  } catch (error) {
    reply({ failed: { kind: "invalid", message: `${explain(error)}; check the endpoint` } });
    return () => {};
  }
}
