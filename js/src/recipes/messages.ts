/** A contender's messages in their serde form. `core/src/recipes/message.rs` describes them. */

import type { Machine } from "../engine/exports.js";
import type * as core from "../engine/messages.js";
import type { EndReason } from "../errors.js";
import type { ConnectionState } from "./options.js";

export type Protocol = "store" | "zookeeper" | { etcd: { endpoints: string[]; user?: string; password?: string } };

export interface Settings {
  name: string;
  role: "lock" | "candidate" | "observer";
  backend: Protocol;
  worker?: string;
  value?: string;
  waitMs?: number | undefined;
  leaseDurationMs?: number;
  renewIntervalMs?: number;
  retryDelayMs?: number;
  renewTimeoutMs?: number;
  requestTimeoutMs?: number;
  observeTimeoutMs?: number;
  maxClockSkewMs?: number;
  memo?: string;
}

export interface HttpCall {
  url: string;
  body: string;
  authorization: string | null;
  stream: boolean;
}

export interface ZookeeperCall {
  operation:
    | "connect"
    | "close"
    | "createParent"
    | "create"
    | "enqueue"
    | "get"
    | "exists"
    | "list"
    | "check"
    | "set"
    | "delete";
  path: string;
  data: string;
  watch: boolean;
  sessionTimeoutMs: number;
}

export interface ZookeeperAnswer {
  code?: number;
  names?: string[];
  data?: string;
  czxid?: string;
  sessionTimeoutMs?: number;
}

export type Request = { store: core.Request } | { http: HttpCall } | { zookeeper: ZookeeperCall };

export type Reply =
  | { store: core.Reply }
  | { http: { status: number; body: Uint8Array } }
  | { zookeeper: ZookeeperAnswer }
  | { failed: core.Failure };

export type Input =
  | { replied: { id: number; reply: Reply } }
  | { publish: { call: number; service: string | null; text: string } }
  | "stop";

export interface Window {
  until: core.Now;
  endsAt: core.Now;
}

export interface Grant {
  token: string;
  key: string;
  holder: string;
  window: Window;
}

export interface Finding {
  value: string;
  token: string;
  services: [service: string, address: string][];
}

export type Outcome =
  | { type: "done" }
  | { type: "lost"; reason: EndReason; message: string }
  | { type: "timedOut"; undecided: boolean; message: string }
  | { type: "failed"; error: core.Failure };

export type Action =
  | { type: "send"; id: number; request: Request }
  | { type: "cancel"; id: number }
  | ({ type: "won" } & Grant)
  | { type: "extend"; window: Window }
  | { type: "connection"; state: ConnectionState }
  | { type: "end"; reason: EndReason; message: string }
  | { type: "published"; call: number; error: core.SaveError | null }
  | { type: "observed"; leader: Finding | null }
  | { type: "warn"; message: string }
  | { type: "settled"; outcome: Outcome; memo: string };

/** What `bindings/wasm/src/recipes.rs` exports. */
export interface RecipeExports {
  Contender: new (settings: Settings, seed: bigint) => Machine<Input, Action>;
  checkContender(settings: Settings): void;
  turnCondition(): [keyAttribute: string, condition: string];
}
