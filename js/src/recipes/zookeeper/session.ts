import { explain } from "../../base/arguments.js";
import { engine } from "../../engine/index.js";
import type { TurnReply as Reply, ZookeeperAnswer, ZookeeperCall } from "../../engine/messages.js";
import { unavailable } from "../backend.js";
import { type Callback, type Client, DISCONNECTED, type Driver, type Watcher } from "./driver.js";

/** The longest pause between two rounds of the servers. */
const SPIN_DELAY_MS = 100;
/** How long a session that nobody uses is kept for the next turn. It does not keep the process alive. */
const LINGER_MS = 30_000;

export interface Ensemble {
  driver: Driver;
  servers: string;
  digest: string | undefined;
  /** Whether new nodes are for that user alone. */
  isPrivate: boolean;
}

/** One ZooKeeper session, which contenders share. */
export class Session {
  readonly #ensemble: Ensemble;
  readonly #client: Client;
  /** The calls that wait for a connection, and those that watch a path. */
  readonly #connecting = new Set<(reply: Reply) => void>();
  readonly #watches = new Map<(reply: Reply) => void, string>();
  #isConnected = false;
  /** The code that answers every call once the session is over. */
  #end: number | undefined;
  /** The tries that have failed since the last connection, and how many of them found no host of that name. */
  #failedTries = 0;
  #unknownHosts = 0;
  #users = 0;
  #unanswered = 0;
  #silence: NodeJS.Timeout | undefined;
  #linger: NodeJS.Timeout | undefined;
  #expiry: NodeJS.Timeout | undefined;

  constructor(ensemble: Ensemble, sessionTimeout: number) {
    const { driver, servers, digest } = ensemble;
    this.#ensemble = ensemble;
    // With retries the driver would repeat a create whose reply was lost.
    this.#client = driver.createClient(servers, { sessionTimeout, spinDelay: SPIN_DELAY_MS, retries: 0 });
    if (digest !== undefined) this.#client.addAuthInfo("digest", Buffer.from(digest));
    this.#client.on("connected", () => this.#connected());
    this.#client.connectionManager.on("state", (state) => state === DISCONNECTED && this.#disconnected());
    this.#client.on("expired", () => this.close());
    this.#client.on("authenticationFailed", () => this.close(driver.Exception.AUTH_FAILED));
    this.#watchSockets();
    this.#client.connect();
    this.#listen();
  }

  /** The driver hides why a try failed, and throws over bytes that are not ZooKeeper's where that would end the process. */
  #watchSockets(): void {
    const manager = this.#client.connectionManager;
    const [read, fail] = [manager.onSocketData.bind(manager), manager.onSocketError.bind(manager)];
    manager.onSocketError = (error) => {
      if (error.code === "ENOTFOUND") this.#unknownHosts++;
      fail(error);
    };
    manager.onSocketData = (bytes) => {
      try {
        read(bytes);
      } catch {
        manager.socket?.destroy();
      }
    };
  }

  get isOver(): boolean {
    return this.#end !== undefined;
  }

  /** Keeps the session, and the process, alive until the result is called. */
  retain(): () => void {
    this.#users++;
    clearTimeout(this.#linger);
    this.#client.connectionManager.socket?.ref();
    return () => {
      if (--this.#users > 0) return;
      if (!this.#isConnected) return this.close();
      this.#client.connectionManager.socket?.unref();
      this.#linger = setTimeout(() => this.close(), LINGER_MS).unref();
    };
  }

  close(code = this.#ensemble.driver.Exception.SESSION_EXPIRED, delayMs = 0): void {
    if (this.isOver) return;
    this.#end = code;
    clearTimeout(this.#expiry);
    clearTimeout(this.#silence);
    this.#tell(this.#watches, this.#unreachable());
    this.#tell(this.#connecting, { zookeeper: { code } });
    if (delayMs > 0) setTimeout(() => this.#hangUp(), delayMs);
    else this.#hangUp();
  }

  #hangUp(): void {
    const manager = this.#client.connectionManager;
    if (manager.socket) this.#client.close();
    else process.nextTick(() => this.#client.close());
    // The driver may have one more try on a timer, and waits for ever for a server that does not say goodbye.
    setTimeout(() => manager.socket?.destroy(), 2 * SPIN_DELAY_MS).unref();
  }

  /** Makes one call, and returns how to lose interest in it. */
  call(call: ZookeeperCall, reply: (reply: Reply) => void): () => void {
    const { Exception } = this.#ensemble.driver;
    let isWanted = true;
    const answer = (found: Partial<ZookeeperAnswer>): void => {
      const isWatching =
        call.watch && (!found.code || (call.operation === "exists" && found.code === Exception.NO_NODE));
      // No watch of a closed session ever fires.
      if (isWatching && this.isOver) found = { code: this.#end };
      else if (isWanted && isWatching) this.#watches.set(reply, call.path);
      reply({ zookeeper: { ...found, sessionTimeoutMs: this.#client.getSessionTimeout() } });
    };
    if (call.operation === "close") {
      const timeoutMs = this.#client.getSessionTimeout();
      const lingerMs = engine().call((core) => core.zookeeperLingerMs(timeoutMs));
      this.close(undefined, lingerMs);
    }
    if (this.isOver) answer({ code: this.#end });
    else if (call.operation === "connect" && !this.#isConnected) this.#connecting.add(reply);
    else if (call.operation === "connect") answer({});
    else if (this.#isConnected) this.#perform(call, answer, reply);
    else reply(this.#unreachable());
    return () => {
      isWanted = false;
      this.#watches.delete(reply);
      this.#connecting.delete(reply);
    };
  }

  #perform(
    call: ZookeeperCall,
    answer: (found: Partial<ZookeeperAnswer>) => void,
    reply: (reply: Reply) => void,
  ): void {
    const { ACL, CreateMode, Exception } = this.#ensemble.driver;
    const acl = this.#ensemble.isPrivate ? ACL.CREATOR_ALL_ACL : ACL.OPEN_ACL_UNSAFE;
    const [client, path, data] = [this.#client, call.path, Buffer.from(call.data)];
    const watcher = call.watch ? this.#watcher : undefined;
    const then =
      <T extends unknown[]>(read: (...found: T) => Partial<ZookeeperAnswer> = () => ({})): Callback<T> =>
      (error, ...found) => {
        this.#unanswered--;
        this.#listen();
        if (!error) answer(read(...found));
        else if (error.code !== undefined && error.code !== Exception.CONNECTION_LOSS) answer({ code: error.code });
        else reply(this.#unreachable());
      };
    const calls: Partial<Record<ZookeeperCall["operation"], () => void>> = {
      createParent: () => client.create(path, data, acl, CreateMode.PERSISTENT, then()),
      create: () => client.create(path, data, acl, CreateMode.EPHEMERAL, then()),
      enqueue: () =>
        client.create(
          path,
          data,
          acl,
          CreateMode.EPHEMERAL_SEQUENTIAL,
          then((made) => ({ names: made.split("/").slice(-1) })),
        ),
      get: () =>
        client.getData(
          path,
          watcher,
          then((found, stat) => ({ data: found?.toString() ?? "", czxid: String(stat.czxid.readBigInt64BE()) })),
        ),
      exists: () =>
        client.exists(
          path,
          watcher,
          then((stat) => (stat ? {} : { code: Exception.NO_NODE })),
        ),
      list: () =>
        client.getChildren(
          path,
          watcher,
          then((names) => ({ names })),
        ),
      check: () => client.transaction().check(path).commit(then()),
      set: () => client.setData(path, data, -1, then()),
      delete: () => client.remove(path, -1, then()),
    };
    if (this.#unanswered++ === 0) this.#listen();
    try {
      calls[call.operation]?.();
    } catch (error) {
      this.#unanswered--;
      reply({ failed: { kind: "invalid", message: explain(error) } });
    }
  }

  /** One function for all, since the driver never forgets a watcher that has not fired. */
  readonly #watcher: Watcher = ({ path }) => {
    for (const [reply, watched] of [...this.#watches]) {
      if (watched === path && this.#watches.delete(reply)) reply({ zookeeper: {} });
    }
  };

  /** The driver does not time its pings, so it would stay with a server that has gone silent. */
  #listen(): void {
    clearTimeout(this.#silence);
    if (this.isOver || (this.#isConnected && this.#unanswered === 0)) return;
    const drop = (): void => void this.#client.connectionManager.socket?.destroy();
    this.#silence = setTimeout(drop, (this.#client.getSessionTimeout() * 2) / 5).unref();
  }

  #connected(): void {
    [this.#isConnected, this.#failedTries, this.#unknownHosts] = [true, 0, 0];
    clearTimeout(this.#expiry);
    this.#listen();
    this.#tell(this.#connecting, { zookeeper: { sessionTimeoutMs: this.#client.getSessionTimeout() } });
  }

  #disconnected(): void {
    // A server that has lost its data turns away a client that has seen more, and never says that the session is over.
    if (this.#isConnected && !this.isOver) {
      this.#expiry = setTimeout(() => this.close(), this.#client.getSessionTimeout()).unref();
    }
    this.#isConnected = false;
    // The driver would let the time limit of a connection that was dropped end the next.
    clearTimeout(this.#client.connectionManager.connectTimeoutHandler);
    // Half a packet from the last connection would be taken for the start of the next.
    this.#client.connectionManager.pendingBuffer = null;
    this.#listen();
    // The driver is about to try again, whatever it is told now.
    if (this.#users === 0) process.nextTick(() => this.close());
    if (++this.#failedTries > this.#ensemble.servers.split(",").length)
      this.#tell(this.#connecting, this.#unreachable());
    this.#tell(this.#watches, this.#unreachable());
  }

  #tell(waiting: Set<(reply: Reply) => void> | Map<(reply: Reply) => void, string>, reply: Reply): void {
    for (const tell of [...waiting.keys()]) if (waiting.delete(tell)) tell(reply);
  }

  #unreachable(): Reply {
    const cause = this.#unknownHosts > 0 && this.#unknownHosts >= this.#failedTries ? " (ENOTFOUND)" : "";
    return unavailable(`no connection to ${JSON.stringify(this.#ensemble.servers)}${cause}; check the servers`);
  }
}
