/** The part of `node-zookeeper-client` that is used here. */

import type { Socket } from "node:net";
import { missingDriver } from "../../base/peer.js";

export type Callback<T extends unknown[] = []> = (error: { code?: number } | null | undefined, ...found: T) => void;
export type Watcher = (event: { path: string }) => void;
export type Stat = { czxid: Buffer };

/** The connection manager's state between two connections. */
export const DISCONNECTED = 0;

export interface Client {
  /** Not documented, but nothing else can drop a connection that has gone silent. */
  connectionManager: {
    socket?: Socket;
    pendingBuffer: Buffer | null;
    connectTimeoutHandler?: NodeJS.Timeout;
    onSocketError(error: NodeJS.ErrnoException): void;
    onSocketData(bytes: Buffer): void;
    /** Unlike the client's own events, this reports each try that fails. */
    on(event: "state", listener: (state: number) => void): void;
  };
  on(event: "connected" | "expired" | "authenticationFailed", listener: () => void): void;
  connect(): void;
  close(): void;
  addAuthInfo(scheme: string, auth: Buffer): void;
  getSessionTimeout(): number;
  create(path: string, data: Buffer, acl: unknown[], mode: number, done: Callback<[string]>): void;
  remove(path: string, version: number, done: Callback): void;
  setData(path: string, data: Buffer, version: number, done: Callback): void;
  getData(path: string, watcher: Watcher | undefined, done: Callback<[Buffer | undefined, Stat]>): void;
  getChildren(path: string, watcher: Watcher | undefined, done: Callback<[string[]]>): void;
  exists(path: string, watcher: Watcher | undefined, done: Callback<[Stat | null]>): void;
  transaction(): { check(path: string): { commit(done: Callback): void } };
}

export interface Driver {
  createClient(servers: string, options: { sessionTimeout: number; spinDelay: number; retries: number }): Client;
  ACL: Record<"CREATOR_ALL_ACL" | "OPEN_ACL_UNSAFE", unknown[]>;
  CreateMode: Record<"PERSISTENT" | "EPHEMERAL" | "EPHEMERAL_SEQUENTIAL", number>;
  Exception: Record<"CONNECTION_LOSS" | "NO_NODE" | "SESSION_EXPIRED" | "AUTH_FAILED", number>;
}

export function loadDriver(): Driver {
  try {
    return require("node-zookeeper-client");
  } catch (cause) {
    throw missingDriver("leasekit/zookeeper", "node-zookeeper-client", "node-zookeeper-client", cause);
  }
}
