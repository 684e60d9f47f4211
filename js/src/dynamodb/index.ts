import type * as Sdk from "@aws-sdk/client-dynamodb";
import { checkFlag, checkOptions, checkText, isObject, wrongType } from "../base/arguments.js";
import { StoreError } from "../base/errors.js";
import { engine } from "../engine/index.js";
import type { Call, Reply, Request } from "../engine/messages.js";
import { readOutcome } from "../store/apply.js";
import { carryOut, DIRECT } from "../store/requests.js";
import { runRounds } from "../store/rounds.js";
import { SCHEDULING, type Scheduling } from "../store/scheduling.js";
import type { CallOptions, Listed, Listing, OpenOptions, Outcome, Page, Row, Store, Write } from "../store/types.js";
import { isPage, loadSdk, type Response, regionOf, send, unanswered } from "./client.js";

/** Where a DynamoDB store keeps its rows. */
export interface DynamoDBOptions {
  /** Your `DynamoDBClient` or `DynamoDBDocumentClient`, from version 3 of the AWS SDK. It is never changed or closed. */
  readonly client: { send(command: never, options?: never): unknown };
  /** The table's name or ARN. */
  readonly table: string;
  /** Whether a missing table is created, with on-demand billing; `true` by default. */
  readonly create?: boolean | undefined;
  /**
   * The one region from which all workers use the table. A client that is elsewhere is refused. A global table needs it
   * unless it is strongly consistent, since each of its regions would grant the same lease.
   */
  readonly homeRegion?: string | undefined;
}

/** A store in a DynamoDB table, which can be the lease table of the Kinesis Client Library. */
export function dynamodb(options: DynamoDBOptions): Store {
  const names = ["client", "table", "create", "homeRegion"];
  const { client, table, create, homeRegion } = checkOptions("dynamodb's options", options, names);
  const sdk = loadSdk();
  const config = isObject(client) && typeof client.send === "function" ? client.config : undefined;
  if (!isObject(config) || config.serviceId !== "DynamoDB") {
    throw wrongType("client", client, "a DynamoDBClient from @aws-sdk/client-dynamodb, version 3");
  }
  return new DynamoDBStore(checkText("table", table), {
    send: (call, options) => send(sdk, client as Sdk.DynamoDBClient, call, options),
    region: () => regionOf(client as Sdk.DynamoDBClient),
    homeRegion: homeRegion === undefined ? undefined : checkText("homeRegion", homeRegion),
    creates: checkFlag("create", create, true),
  });
}

/** What the table of leases has in common with those of its workers and its schedulers. */
interface Setup {
  send(call: Call, options: CallOptions | undefined): Promise<Response>;
  region(): Promise<string | undefined>;
  homeRegion: string | undefined;
  creates: boolean;
}

class DynamoDBStore implements Store {
  readonly #table: string;
  readonly #setup: Setup;
  readonly #isIndexed: boolean;

  constructor(table: string, setup: Setup, isIndexed = false) {
    this.#isIndexed = isIndexed;
    this.#setup = setup;
    this.#table = table;
  }

  async open({ signal, create = true, logger }: OpenOptions = {}): Promise<void> {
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
    const table = engine().call((core) => core.workersTable(this.#table));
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
    if (reply === "missing" || !("listed" in reply)) return reply;
    return { listed: { ...reply.listed, timeMs: Date.parse(response.date ?? "") || null } };
  }

  #error(reply: Reply): StoreError {
    return reply !== "missing" && "failed" in reply
      ? new StoreError(reply.failed.kind, reply.failed.message)
      : new StoreError("unavailable", "DynamoDB's response does not fit the request; check the endpoint");
  }
}
