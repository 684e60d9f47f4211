import { explain } from "../arguments.js";
import { codeOf } from "../aws.js";
import { randomSeed } from "../engine/index.js";
import { StoreError } from "../errors.js";
import { frames, type Reporter, shield } from "../host/events.js";
import { Pump } from "../host/pump.js";
import { Requests } from "../host/requests.js";
import type { Hold } from "../share/hold.js";
import type { Feed } from "../share/monitor.js";
import type { Store } from "../store/types.js";
import { type BatchHandler, createBatch } from "./batch.js";
import type { Send } from "./client.js";
import {
  type Action,
  type Call,
  type ConsumerSettings,
  createMachine,
  type Delivery,
  type Input,
  type Order,
} from "./machine.js";
import { KinesisError } from "./news.js";
import type { ConsumeOptions } from "./options.js";

/** What stays the same when a consumer is replaced after an engine failure. */
export interface Setup extends Pick<ConsumeOptions, "onNotice" | "onLag"> {
  store: Store;
  consumer: ConsumerSettings;
  send: Send;
  handler: BatchHandler;
  reporter: Reporter;
  feed: Feed | undefined;
}

/** The host of one consumer machine, and of each hold that it reads for. */
export class Consumer {
  readonly #setup: Setup;
  readonly #onReady: (prefixes: string[]) => void;
  readonly #onFailure: (error: unknown) => void;
  readonly #pump: Pump<Input, Action>;
  readonly #requests: Requests;
  readonly #calls = new Map<number, AbortController>();
  /** The readers that wait for an order. `undefined` sends one home. */
  readonly #readers = new Map<number, (order: Order | undefined) => void>();
  #lastReader = 0;
  #isReady = false;
  /** What the handler threw, while the core takes in its words and reports them. */
  #thrown: { error: unknown } | undefined;

  constructor(setup: Setup, onReady: (prefixes: string[]) => void, onFailure: (error: unknown) => void) {
    this.#setup = setup;
    this.#onReady = onReady;
    this.#onFailure = onFailure;
    this.#requests = new Requests(setup.store, (id, reply) => this.#pump.send((machine) => machine.replied(id, reply)));
    const seed = randomSeed();
    this.#pump = new Pump((core) => createMachine(core, setup.consumer, seed), {
      act: (action) => this.#act(action),
      failed: (error) => this.#fail(error),
    });
    this.#pump.send("tick");
  }

  /** The worker's handler. */
  async read(hold: Hold): Promise<void> {
    const reader = ++this.#lastReader;
    const windUp = (): void => this.#pump.send((machine) => machine.windUp(reader));
    hold.signal.addEventListener("abort", windUp, { once: true });
    try {
      const cursor = hold.position ? (hold.cursor ?? "") : "";
      let order = await this.#ask(reader, (machine) => machine.held(reader, hold.key, cursor), undefined);
      while (order?.type === "deliver" && hold.held) {
        const handling = this.#deliver(reader, order.delivery, hold);
        // Or an idle shard would keep its last batch in memory.
        order = undefined;
        order = await handling;
      }
      if (order?.type === "finish") await hold.finish();
      if (order?.type === "release" && order.error) throw new Error(order.error);
    } finally {
      hold.signal.removeEventListener("abort", windUp);
      this.#pump.send((machine) => machine.ended(reader));
    }
  }

  close(): void {
    this.#isReady = false;
    this.#showLag(undefined);
    this.#pump.close();
    this.#requests.cancelAll();
    for (const id of this.#calls.keys()) this.#cancel(id);
    for (const wake of this.#readers.values()) wake(undefined);
    this.#readers.clear();
  }

  /** Every input that a reader sends this way is followed by exactly one order. */
  #ask(reader: number, input: Input, thrown: { error: unknown } | undefined): Promise<Order | undefined> {
    return new Promise((resolve) => {
      if (!this.#isReady) return resolve(undefined);
      this.#readers.set(reader, resolve);
      this.#thrown = thrown;
      this.#pump.send(input);
      this.#thrown = undefined;
    });
  }

  async #deliver(reader: number, delivery: Delivery, hold: Hold): Promise<Order | undefined> {
    const { handler } = this.#setup;
    const checkpoints: string[] = [];
    let thrown: { error: unknown } | undefined;
    try {
      await handler(createBatch(delivery, hold, checkpoints));
    } catch (error) {
      thrown = { error };
    }
    if (!thrown && delivery.checkpoints && delivery.position !== null) await hold.checkpoint(delivery.position);
    const words = thrown && explain(thrown.error);
    return this.#ask(reader, (machine) => machine.handled(reader, words, checkpoints), thrown);
  }

  #act(action: Action): void {
    switch (action.type) {
      case "call":
        void this.#call(action.id, action.call);
        break;
      case "send":
        this.#requests.send(action.id, action.request);
        break;
      case "cancel":
        this.#cancel(action.id);
        break;
      case "ready":
        this.#isReady = true;
        this.#onReady(action.prefixes);
        break;
      case "lag":
        this.#tell(this.#setup.onLag, { stream: action.stream, shard: action.shard, lagMs: action.lagMs });
        break;
      case "slowestLag":
        this.#showLag(action.lagMs ?? undefined);
        break;
      case "report": {
        const { notice } = action;
        const thrown = notice.kind === "batchFailed" ? this.#thrown : undefined;
        this.#setup.reporter.log(notice.level, notice.message + frames(thrown?.error));
        this.#tell(this.#setup.onNotice, { ...notice, ...thrown });
        break;
      }
      case "failed": {
        const { failure } = action;
        if ("store" in failure) this.#fail(new StoreError(failure.store.kind, failure.store.message));
        else this.#fail(new KinesisError(failure.kinesis.kind, failure.kinesis.message));
        break;
      }
      default:
        this.#readers.get(action.reader)?.(action);
        this.#readers.delete(action.reader);
    }
  }

  async #call(id: number, call: Call): Promise<void> {
    const controller = new AbortController();
    this.#calls.set(id, controller);
    let input: Input;
    try {
      const { status, body, date } = await this.#setup.send(call, controller.signal);
      const time = Date.parse(date ?? "");
      input = (machine) => machine.responded(id, status, body, time);
    } catch (error) {
      const detail = explain(error);
      const code = codeOf(error, detail);
      input = (machine) => machine.unanswered(id, code, detail);
    }
    if (this.#calls.delete(id)) this.#pump.send(input);
  }

  #cancel(id: number): void {
    this.#requests.cancel(id);
    this.#calls.get(id)?.abort();
    this.#calls.delete(id);
  }

  #showLag(lagMs: number | undefined): void {
    if (this.#setup.feed) this.#setup.feed.lagMs = lagMs;
  }

  #tell<T>(listener: ((news: T) => unknown) | undefined, news: T): void {
    shield(
      () => listener?.(news),
      (error) => this.#setup.reporter.log("warn", `a listener failed: ${explain(error)}${frames(error)}`),
    );
  }

  #fail(error: unknown): void {
    this.close();
    this.#onFailure(error);
  }
}
