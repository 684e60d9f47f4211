import { checkFunction, checkText } from "../base/arguments.js";
import type { LeaseLost } from "../base/errors.js";
import type { Leader as Finding } from "../engine/messages.js";
import type { CallOptions, Store } from "../store/types.js";
import type { Backend } from "./backend.js";
import type { Contender } from "./contender.js";
import { ElectionClosed } from "./errors.js";
import { Handle, type Won } from "./handle.js";
import { type ElectionOptions, readWait, type WaitOptions } from "./options.js";
import { createTurn, type Turn } from "./turn.js";

/** The leader of an election, as an observer sees it. */
export interface Leader {
  /** What it campaigned with, or has proclaimed since. */
  readonly value: string;
  /** Its fencing token. */
  readonly token: bigint;
  /** The address of each service that it has registered. */
  readonly services: ReadonlyMap<string, string>;
}

/** A turn as the leader. `proclaim` and `register` reject with `LeaseLost` once it is over. */
export interface Leadership extends Turn {
  /** Changes the value that observers see, on condition of still leading. */
  proclaim(value: string): Promise<void>;
  /** Registers a service's address, on condition of still leading. It goes when this leadership does. */
  register(service: string, address: string): Promise<void>;
  /**
   * Replaces the callback for a loss. If leadership is lost already it runs now; a resignation never runs it.
   * Work has to stop sooner, when `signal` aborts.
   */
  onLost(callback: (lost: LeaseLost) => unknown): void;
  /** Steps down and removes the registrations. It is `release` by another name. */
  resign(): Promise<void>;
}

/** One candidate in an election. Anyone can observe with one. `await using` closes it at the end of the block. */
export interface Election extends AsyncDisposable {
  /** The name that it was made with. */
  readonly name: string;
  /** Whether this candidate leads now. It reads the clocks each time. */
  readonly isLeader: boolean;
  /** Waits until this candidate leads. */
  campaign(options?: WaitOptions): Promise<Leadership>;
  /**
   * Runs `work` whenever this candidate leads, and campaigns again each time that it is interrupted. `work` should
   * return when the leadership's signal aborts. This settles as `work` does when it ends without that, and resolves
   * once `signal` has aborted or the election is closed, and `work` has returned.
   */
  lead(work: (leadership: Leadership) => unknown, options?: CallOptions): Promise<void>;
  /** Resigns, whoever campaigned. It rejects with `LeaseLost` if leadership was lost, or there is none. */
  resign(): Promise<void>;
  /**
   * Resigns if this candidate leads, and ends every campaign and observer for good.
   * Work that `lead` runs is only told to stop: `lead` resigns when it has.
   */
  close(): Promise<void>;
  /** Who leads now, if anyone. It needs no campaign. */
  leader(options?: CallOptions): Promise<Leader | undefined>;
  /** The address that the current leader has registered for `service`. */
  resolve(service: string, options?: CallOptions): Promise<string | undefined>;
  /** Who leads: at first as it is now, then after each change. A slow reader gets only the latest. */
  observe(options?: CallOptions): AsyncGenerator<Leader | undefined, void>;
}

function createLeadership(handle: Handle, won: Won): Leadership {
  const turn = createTurn(handle, won);
  return Object.assign(turn, {
    proclaim: async (value: string) => won.contender.publish(null, checkText("the value", value)),
    register: async (service: string, address: string) =>
      won.contender.publish(checkText("the service", service), checkText("the address", address)),
    onLost(callback: (lost: LeaseLost) => unknown) {
      checkFunction("the callback", callback);
      won.contender.onEnd((end) => end.reason !== "released" && handle.catchListener("onLost", () => callback(end)));
    },
    resign: turn.release,
  });
}

function leaderOf(found: Finding | null): Leader | undefined {
  return found ? { value: found.value, token: BigInt(found.token), services: new Map(found.services) } : undefined;
}

/** The election with this name, on a store, etcd or ZooKeeper. Nothing is sent before it is first used. */
export function election(backend: Store | Backend, name: string, options: ElectionOptions = {}): Election {
  const handle = new Handle(backend, name, "candidate", options);
  const open = new Set<AbortController>();
  let closed: ElectionClosed | undefined;
  let scoped: Contender | undefined;

  /** A controller that aborts with `signal` and when the election closes. Abort it when you are done. */
  function scope(signal: AbortSignal | undefined): AbortController {
    const controller = new AbortController();
    open.add(controller);
    controller.signal.addEventListener("abort", () => open.delete(controller));
    signal?.addEventListener("abort", () => controller.abort(signal.reason), { signal: controller.signal });
    if (closed || signal?.aborted) controller.abort(closed ?? signal?.reason);
    return controller;
  }

  async function leader(wait: CallOptions = {}): Promise<Leader | undefined> {
    const controller = scope(readWait(wait, ["signal"]).signal);
    let found: Finding | null = null;
    const observed = (finding: Finding | null): void => {
      found = finding;
    };
    await handle
      .run({ role: "observer", waitMs: 0 }, controller.signal, { observed })
      .finally(() => controller.abort());
    return leaderOf(found);
  }

  async function close(): Promise<void> {
    closed ??= new ElectionClosed(`the election ${JSON.stringify(name)} is closed`);
    for (const controller of open) controller.abort(closed);
    if (scoped) return;
    await handle.current?.stop();
    await handle.idle();
  }

  /** Runs one term, and returns whether `work` came to its own end. */
  async function serve(won: Won, work: (leadership: Leadership) => unknown, stop: AbortSignal): Promise<boolean> {
    const { contender } = won;
    const { signal } = contender;
    const interrupt = (): void => contender.interrupt(stop.reason);
    scoped = contender;
    stop.addEventListener("abort", interrupt);
    const working = (async () => stop.aborted || work(createLeadership(handle, won)))();
    await working.catch(() => {});
    const wasInterrupted = signal.aborted || !contender.held;
    stop.removeEventListener("abort", interrupt);
    scoped = undefined;
    if ((await contender.stop()) || wasInterrupted) return false;
    await working;
    return true;
  }

  return {
    name,
    get isLeader() {
      return handle.current?.held ?? false;
    },
    async campaign(wait = {}) {
      const { timeoutMs, signal } = readWait(wait);
      const controller = scope(signal);
      const won = await handle.takeTurn({ timeoutMs, signal: controller.signal }).finally(() => controller.abort());
      return createLeadership(handle, won);
    },
    async lead(work, wait = {}) {
      checkFunction("the work", work);
      const controller = scope(readWait(wait, ["signal"]).signal);
      const { signal } = controller;
      try {
        for (let isDone = false; !isDone; ) isDone = await serve(await handle.takeTurn({ signal }), work, signal);
      } catch (error) {
        if (!signal.aborted || error !== signal.reason) throw error;
      } finally {
        controller.abort();
      }
    },
    resign: () => handle.release(),
    close,
    [Symbol.asyncDispose]: close,
    leader,
    async resolve(service, wait) {
      checkText("the service", service);
      return (await leader(wait))?.services.get(service);
    },
    async *observe(wait = {}) {
      const controller = scope(readWait(wait, ["signal"]).signal);
      let news: { found: Finding | null } | undefined;
      let wake = (): void => {};
      const observed = (found: Finding | null): void => {
        news = { found };
        wake();
      };
      let failure: { error: unknown } | undefined;
      handle.run({ role: "observer" }, controller.signal, { observed }).catch((error) => {
        failure = { error };
        wake();
      });
      try {
        while (!controller.signal.aborted) {
          if (failure) throw failure.error;
          const latest = news;
          news = undefined;
          if (latest) yield leaderOf(latest.found);
          else await new Promise<void>((resolve) => (wake = resolve));
        }
      } finally {
        controller.abort();
      }
    },
  };
}
