/** One DynamoDB table as a store, however its calls are sent. */

import { explain } from "../base/arguments.js";
import { codeOf, type Response } from "../base/aws.js";
import { StoreError } from "../base/errors.js";
import { isEdge } from "../base/platform.js";
import type { Call, Operation, Reply, Request } from "../engine/messages.js";
import { carryOut, DIRECT, readOutcome } from "../store/requests.js";
import { runRounds } from "../store/rounds.js";
import { SCHEDULING, type Scheduling } from "../store/scheduling.js";
import type { CallOptions, Listed, Listing, OpenOptions, Outcome, Page, Row, Store, Write } from "../store/types.js";
import { engine } from "./engine.js";

export interface Transport {
  /** Resolves with the response, whatever its status, and rejects if there was none. */
  send(call: Call, options: CallOptions | undefined): Promise<Response>;
  region(): Promise<string | undefined>;
}

/** What the table of leases has in common with those of its workers and its schedulers. */
interface Setup extends Transport {
  homeRegion: string | undefined;
  creates: boolean;
}

export class DynamoDBStore implements Store {
  readonly #table: string;
  readonly #setup: Setup;
  readonly #isIndexed: boolean;
  /** At the edge each call opens the store, and only the first need describe the table. */
  #isReady = false;

  constructor(table: string, setup: Setup, isIndexed = false) {
    this.#isIndexed = isIndexed;
    this.#setup = setup;
    this.#table = table;
  }

  async open({ signal, create = true, logger }: OpenOptions = {}): Promise<void> {
    if (this.#isReady) return;
    const { creates, homeRegion } = this.#setup;
    const region = await this.#setup.region();
    const instance = engine();
    const settings = { table: this.#table, create: create && creates, region, homeRegion, indexed: this.#isIndexed };
    const opening = instance.call((core) => core.start("table", settings));
    const news = await runRounds(instance, opening, {
      send: (request, signal) => carryOut(this, request, signal),
      toError: ({ kind, message }) => new StoreError(kind, message),
      signal,
    });
    this.#isReady = create && isEdge();
    if (news !== null) logger?.info?.(news);
  }

  async scan(after: string | undefined, options?: CallOptions): Promise<Page> {
    const reply = await this.#request({ scan: { after: after ?? null } }, options);
    if (reply !== "missing" && "page" in reply && "dynamodb" in reply.page) return reply.page;
    throw this.#error(reply);
  }

  async get(key: string, options?: CallOptions): Promise<Row | undefined> {
    const reply = await this.#request({ get: { key } }, options);
    if (reply === "missing") return undefined;
    if ("found" in reply) return reply.found;
    throw this.#error(reply);
  }

  async write(write: Write, options?: CallOptions): Promise<Outcome> {
    const reply = await this.#request({ write }, options);
    if (reply !== "missing" && "written" in reply) return readOutcome(reply.written);
    throw this.#error(reply);
  }

  workerRows(): Store {
    const table = engine().call((core) => core.dynamodbWorkersTable(this.#table));
    return new DynamoDBStore(table, this.#setup);
  }

  schedulerRows(name: string): Store {
    const table = engine().call((core) => core.dynamodbSchedulerTable(this.#table, name));
    return new DynamoDBStore(table, this.#setup, true);
  }

  async list(listing: Listing, options?: CallOptions): Promise<Listed> {
    const reply = await this.#request({ list: listing }, options);
    if (reply !== "missing" && "listed" in reply) return reply.listed;
    throw this.#error(reply);
  }

  [SCHEDULING](): Scheduling {
    return { kind: "dynamodb", table: this.#table };
  }

  [DIRECT](request: Request, signal: AbortSignal): Promise<Reply> {
    return this.#request(request, { signal });
  }

  async #request(request: Request, options: CallOptions | undefined): Promise<Reply> {
    const call = engine().call((core) => core.dynamodbRender(this.#table, request));
    const table: string = "direct" in request ? JSON.parse(call.body).TableName : this.#table;
    const response = await this.#setup.send(call, options).catch((error) => {
      throw unanswered(table, call.operation, error);
    });
    // A page crosses into WASM once, when the worker takes it.
    if (isPage(call.operation, response)) return { page: { dynamodb: response.body } };
    const reply = engine().call((core) =>
      core.dynamodbReadReply(table, call.operation, response.status, response.body),
    );
    if (reply !== "missing" && "failed" in reply) this.#isReady = false;
    if (reply === "missing" || !("listed" in reply)) return reply;
    return { listed: { ...reply.listed, timeMs: Date.parse(response.date ?? "") || null } };
  }

  #error(reply: Reply): StoreError {
    return reply !== "missing" && "failed" in reply
      ? new StoreError(reply.failed.kind, reply.failed.message)
      : new StoreError("unavailable", "DynamoDB's response does not fit the request; check the endpoint");
  }
}

function isPage(operation: Operation, { status }: Response): boolean {
  return operation === "Scan" && status === 200;
}

/** Explains a call that got no response. */
function unanswered(table: string, operation: Operation, cause: unknown): StoreError {
  const detail = explain(cause);
  const code = codeOf(cause, detail);
  const { kind, message } = engine().call((core) => core.dynamodbFailure(table, operation, code, detail));
  return new StoreError(kind, message, { cause });
}
