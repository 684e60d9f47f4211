/** How a contender's requests get to a back end. */

import { explain, isObject } from "../base/arguments.js";
import { type Logger, openingLogger } from "../base/log.js";
import { nextTurn } from "../base/time.js";
import { engine } from "../engine/index.js";
import type { Backend as Protocol, TurnReply as Reply, TurnRequest as Request } from "../engine/messages.js";
import type { Given } from "../engine/module.js";
import { patient } from "../store/away.js";
import { carryOut, checkStore, DIRECT, withOpenStore } from "../store/requests.js";
import { schedulingOf } from "../store/scheduling.js";
import type { Store } from "../store/types.js";

/** Carries one contender's requests. It calls `reply` for each answer, and returns how to abort the request. */
export type Connection = (request: Request, reply: (reply: Reply) => void) => () => void;

export interface Transport {
  readonly protocol: Given<Protocol>;
  readonly canListen?: boolean;
  /** Gets ready, within `waitMs` if that is given, and keeps what the connection needs until `work` has settled. */
  use(
    signal: AbortSignal | undefined,
    work: (connection: Connection) => Promise<void>,
    logger?: Logger,
    waitMs?: number,
  ): Promise<void>;
}

export const TRANSPORT: unique symbol = Symbol.for("leasekit.transport");

/** An etcd cluster from `leasekit/etcd`, or a ZooKeeper ensemble from `leasekit/zookeeper`. */
export interface Backend {
  /** Not for applications. */
  readonly [TRANSPORT]: unknown;
}

export function unavailable(cause: unknown): Reply {
  return { failed: { kind: "unavailable", message: explain(cause) } };
}

/** A store with nothing to close is opened once, since opening a DynamoDB table is a slow and rationed call. */
const openings = new WeakMap<Store, Promise<void>>();

function openedOnce(store: Store): Pick<Store, "open"> {
  return {
    open({ logger } = {}) {
      const opening = openings.get(store) ?? withOpenStore(store, undefined, async () => {}, { logger });
      openings.set(store, opening);
      opening.catch(() => openings.delete(store));
      return opening;
    },
  };
}

/** A turn that overlaps another of its handle shares that one's opening. */
function keptOpen(store: Store): Pick<Store, "open" | "close"> {
  let [users, openings] = [0, 0];
  return {
    async open(options) {
      if (openings === 0) {
        await store.open?.(options);
        openings++;
      }
      users++;
    },
    async close() {
      if (--users >= openings) return;
      openings--;
      await store.close?.();
    },
  };
}

export function transportOf(backend: Store | Backend): Transport {
  if (isObject(backend) && TRANSPORT in backend) return backend[TRANSPORT] as Transport;
  checkStore(backend);
  const store = backend as Store;
  const [own, kept] = [schedulingOf(store), keptOpen(store)];
  const connection: Connection = (request, reply) => {
    if ("listen" in request && own?.kind === "postgres")
      return own.listenForTurns(request.listen, (heard) => reply({ heard }));
    const controller = new AbortController();
    if ("store" in request) {
      void carryOut(store, request.store, controller.signal, true).then(async (answer) => {
        await nextTurn();
        reply({ store: answer });
      });
    }
    return () => controller.abort();
  };
  return {
    protocol: "store",
    canListen: own?.kind === "postgres",
    use(signal, work, logger, waitMs) {
      // DynamoDB's opening times its own calls out, and creating a table can outlast a short wait.
      const opener = patient(engine, store.close ? kept : openedOnce(store), waitMs, !(DIRECT in store));
      return withOpenStore(opener, signal, () => work(connection), { logger: openingLogger(logger) });
    },
  };
}
