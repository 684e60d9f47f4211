/** The core's calls, made with `node-zookeeper-client`. */

import { checkFlag, checkOptions, checkText } from "../../base/arguments.js";
import { type Backend, type Connection, TRANSPORT, type Transport } from "../backend.js";
import { readCredentials } from "../credentials.js";
import { loadDriver } from "./driver.js";
import { type Ensemble, Session } from "./session.js";

/** How to reach a ZooKeeper ensemble. */
export interface ZookeeperOptions {
  /** Such as `zk-1:2181,zk-2:2181` or `zk-1:2181/chroot`. */
  readonly servers: string;
  /** The user to authenticate as, with the `digest` scheme. Only that user can use the nodes that leasekit creates. */
  readonly user?: string | undefined;
  /** That user's password. */
  readonly password?: string | undefined;
  /** Leaves those nodes open to all, for contenders that have other users or none. */
  readonly openAcl?: boolean | undefined;
}

const SERVERS = /^[\w.-]+(:\d{1,5})?(,[\w.-]+(:\d{1,5})?)*(\/[^/]+)*\/?$/;

/**
 * A ZooKeeper ensemble, where a lock takes turns with Curator's `InterProcessSemaphoreMutex` and an election with
 * its `LeaderLatch`. Those with one lease duration share a session, which closes by itself when none uses it.
 */
export function zookeeper(options: ZookeeperOptions | string): Backend {
  const given = typeof options === "string" ? { servers: options } : options;
  const known = checkOptions("zookeeper's options", given, ["servers", "user", "password", "openAcl"]);
  const servers = checkText("servers", known.servers);
  // It is not quoted, because it would show the password.
  if (servers.includes("@") && !SERVERS.test(servers)) {
    throw new RangeError("servers has a user in it; set the user and the password by themselves");
  }
  // The driver would throw over a bad port later, where nobody can catch it.
  const ports = servers.split("/")[0]?.match(/(?<=:)\d+/g) ?? [];
  if (!SERVERS.test(servers) || ports.some((port) => Number(port) > 65_535)) {
    throw new RangeError(`servers is ${JSON.stringify(servers)}; write HOST:PORT,HOST:PORT`);
  }
  const credentials = readCredentials(known.user, known.password);
  const digest = credentials && `${credentials.user}:${credentials.password}`;
  const isPrivate = !checkFlag("openAcl", known.openAcl, false) && digest !== undefined;
  const ensemble: Ensemble = { driver: loadDriver(), servers, digest, isPrivate };
  const sessions = new Map<number, Session>();

  const transport: Transport = {
    protocol: "zookeeper",
    async use(_signal, work) {
      let session: Session | undefined;
      let release = (): void => {};
      const connection: Connection = (request, reply) => {
        if (!("zookeeper" in request)) return () => {};
        const call = request.zookeeper;
        if (!session || (call.operation === "connect" && session.isOver)) {
          const shared = sessions.get(call.sessionTimeoutMs);
          session = shared && !shared.isOver ? shared : new Session(ensemble, call.sessionTimeoutMs);
          sessions.set(call.sessionTimeoutMs, session);
          release = session.retain();
        }
        return session.call(call, reply);
      };
      await work(connection).finally(() => release());
    },
  };
  return { [TRANSPORT]: transport };
}
