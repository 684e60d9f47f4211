/** The store on DynamoDB. This folder may use `store` and the layers below that. */

import { checkFlag, checkOptions, checkText } from "../base/arguments.js";
import type { Store } from "../store/types.js";
import { throughClient } from "./client.js";
import { type SignedFetch, throughFetch } from "./fetch.js";
import { DynamoDBStore } from "./store.js";

export { init } from "./engine.js";
export type { SignedFetch } from "./fetch.js";

/** Where a DynamoDB store keeps its rows. Give `client`, or `fetch` and `region`. */
export interface DynamoDBOptions {
  /** Your `DynamoDBClient` or `DynamoDBDocumentClient`, from version 3 of the AWS SDK. It is never changed or closed. */
  readonly client?: { send(command: never, options?: never): unknown } | undefined;
  /** In place of a client, a `fetch` that signs, such as `(url, init) => aws.fetch(url, init)` with aws4fetch. */
  readonly fetch?: SignedFetch | undefined;
  /** With `fetch`, the table's region. */
  readonly region?: string | undefined;
  /** With `fetch`, the URL of DynamoDB; `https://dynamodb.REGION.amazonaws.com` by default. */
  readonly endpoint?: string | undefined;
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
  const names = ["client", "fetch", "region", "endpoint", "table", "create", "homeRegion"];
  const { client, fetch, region, endpoint, table, create, homeRegion } = checkOptions(
    "dynamodb's options",
    options,
    names,
  );
  if (fetch !== undefined && client !== undefined) throw new TypeError("give either client or fetch, and not both");
  if (fetch === undefined && (region ?? endpoint) !== undefined)
    throw new TypeError("region and endpoint go with fetch; a client has its own, so give them to that");
  const transport = fetch === undefined ? throughClient(client) : throughFetch(fetch, region, endpoint);
  return new DynamoDBStore(checkText("table", table), {
    ...transport,
    homeRegion: homeRegion === undefined ? undefined : checkText("homeRegion", homeRegion),
    creates: checkFlag("create", create, true),
  });
}
