/** A worker that reads streams, whatever their service. This folder may use `share` and the layers below that. */

import { checkFunction, isObject } from "../base/arguments.js";
import { isAbort } from "../base/errors.js";
import { frames } from "../base/log.js";
import { nextTurn } from "../base/time.js";
import { engine } from "../engine/index.js";
import type { Delivery, KinesisCall, KinesisResponse, StreamAction } from "../engine/messages.js";
import { withJson } from "../share/events.js";
import type { Held } from "../share/held.js";
import type { Hold } from "../share/hold.js";
import { run } from "../share/run.js";
import type { Application, Worker } from "../share/worker.js";
import { checkStore } from "../store/requests.js";
import type { Store } from "../store/types.js";
import { type BatchHandler, createBatch, type Decode, type StreamRecord } from "./batch.js";
import { createShardHold, Mailbox, RUN, type ShardHandler } from "./each-shard.js";
import { KinesisError } from "./events.js";
import { type ConsumeOptions, readConsumeOptions } from "./options.js";
import { standIns, type Transport } from "./transport.js";

export interface Service<R> {
  isDynamodb: boolean;
  connect(client: unknown): Transport;
  decode: Decode<R>;
}

export async function consumeFrom<R extends StreamRecord>(
  service: Service<R>,
  store: Store,
  options: ConsumeOptions,
  handler: BatchHandler<R> | ShardHandler<R>,
): Promise<void> {
  checkStore(store);
  const perShard = isObject(handler) && typeof handler !== "function" && RUN in handler;
  const [settings, streams] = readConsumeOptions(options, store, { dynamodbStreams: service.isDynamodb, perShard });
  const standIn = service.isDynamodb ? undefined : standIns.get(options.client);
  const send = standIn ?? service.connect(options.client);
  if (standIn) delete streams.fanOut;
  if (!perShard) checkFunction("the handler", handler);
  let reading: Reading<R> | undefined;
  const application: Application = (action, worker) => {
    if (reading?.worker !== worker) reading = new Reading(worker, options, send, service.decode, handler);
    reading.act(action);
  };
  await run(store, settings, options, application, streams);
}

/** Whether a wind-up has begun while a batch waited behind others. */
function isLeftOver({ records, last }: Delivery, lease: Hold, since: number): boolean {
  const waitedMs = Math.floor(performance.now() - since);
  return lease.signal.aborted && engine().call((core) => core.isLeftOver(records.length, last !== null, waitedMs));
}

/** Carries out the actions of one worker. */
class Reading<R extends StreamRecord> {
  /** How to let each subscription read one more event. */
  readonly #pulls = new Map<number, () => void>();
  readonly #mailboxes = new Map<number, Mailbox>();

  constructor(
    readonly worker: Worker,
    private readonly options: ConsumeOptions,
    private readonly send: Transport,
    private readonly decode: Decode<R>,
    private readonly handler: BatchHandler<R> | ShardHandler<R>,
  ) {
    // After a trap no `close` comes.
    worker.stopped.catch(() => {
      for (const mailbox of this.#mailboxes.values()) mailbox.close();
    });
  }

  act(action: StreamAction): void {
    const { worker, options, handler } = this;
    const { reporter } = worker.job;
    if (action.type === "call") {
      this.#call(action.id, action.call);
    } else if (action.type === "pull") {
      this.#pulls.get(action.id)?.();
    } else if (action.type === "open" && typeof handler !== "function") {
      void this.#open(action.hold, action, handler);
    } else if (action.type === "close") {
      this.#mailboxes.get(action.hold)?.close();
    } else if (action.type === "deliver") {
      if (typeof handler === "function") void this.#deliver(action.hold, action.delivery, handler);
      else this.#mailboxes.get(action.hold)?.put(action.delivery);
    } else if (action.type === "lag") {
      reporter.tell("onLag", options.onLag, { stream: action.stream, shard: action.shard, lagMs: action.lagMs });
    } else if (action.type === "notice") {
      const { notice } = action;
      const thrown = notice.kind === "batchFailed" ? worker.thrown : undefined;
      reporter.log(notice.level, notice.message + frames(thrown?.error));
      reporter.tell("onNotice", options.onNotice, withJson({ ...notice, ...thrown }));
    } else if (action.type === "streamFailed") {
      worker.failure = new KinesisError(action.error.kind, action.error.message);
    }
  }

  #call(id: number, call: KinesisCall): void {
    const isSubscription = call.operation === "SubscribeToShard";
    // Both to ask for many pages and to read one can take long. Other calls are few, and have little time.
    const [isPage, { pacer }] = [isSubscription || call.operation === "GetRecords", this.worker];
    this.worker.driver.listen(id, (reply) => {
      const controller = new AbortController();
      const responses = this.send(call, controller.signal);
      const closed: KinesisResponse = { unanswered: { code: "Closed", detail: "the events have ended" } };
      const pull = async (): Promise<void> => {
        if (isPage) await pacer.urgentTurn();
        if (controller.signal.aborted) return;
        const response = (await responses.next()).value ?? closed;
        await (isPage ? pacer.urgentTurn() : nextTurn());
        reply({ responded: { id, response } }, !isSubscription);
      };
      if (isSubscription) this.#pulls.set(id, pull);
      void pull();
      return () => {
        this.#pulls.delete(id);
        controller.abort();
      };
    });
  }

  #find(hold: number): Held | undefined {
    const held = this.worker.holds.get(hold);
    if (held) this.worker.pacer.serve(held.signal);
    return held;
  }

  async #deliver(hold: number, delivery: Delivery, handler: BatchHandler<R>): Promise<void> {
    const [held, since] = [this.#find(hold), performance.now()];
    const handle = (lease: Hold): unknown => {
      if (isLeftOver(delivery, lease, since)) throw lease.signal.reason;
      return handler(createBatch(delivery, this.decode, lease));
    };
    const thrown = held ? await this.worker.runHandler(held, () => handle(held.lease)) : { error: "the hold is over" };
    this.worker.sendOutcome("handled", hold, thrown);
  }

  async #open(hold: number, origin: { stream: string; shard: string }, handler: ShardHandler<R>): Promise<void> {
    const { worker } = this;
    const [held, mailbox] = [this.#find(hold), new Mailbox()];
    if (!held) return worker.driver.send({ returned: { hold, error: null } });
    const { lease } = held;
    const acknowledge = (): void => worker.driver.send({ handled: { hold, error: null } });
    const shard = createShardHold(lease, origin, async () => {
      for (;;) {
        const delivery = await mailbox.take(lease, acknowledge);
        if (!delivery) return undefined;
        const since = performance.now();
        await held.resume();
        if (!lease.held) return undefined;
        if (!isLeftOver(delivery, lease, since)) return createBatch(delivery, this.decode, lease);
        mailbox.skip();
        worker.sendOutcome("handled", hold, { error: lease.signal.reason });
      }
    });
    this.#mailboxes.set(hold, mailbox);
    let thrown = await worker.runHandler(held, () => handler[RUN](shard));
    this.#mailboxes.delete(hold);
    mailbox.close();
    if (!thrown && mailbox.tookLast) acknowledge();
    if (lease.signal.aborted && isAbort(thrown?.error)) thrown = undefined;
    worker.sendOutcome("returned", hold, thrown);
  }
}
