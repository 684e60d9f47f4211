/** Sending the core's calls through a `fetch` that signs them. */

import { checkFunction, checkText, isObject } from "../base/arguments.js";
import { ClientError } from "../base/aws.js";
import type { Transport } from "./store.js";

/** Signs a request for DynamoDB, and sends it. */
export type SignedFetch = (
  url: string,
  init: { method: "POST"; headers: Record<string, string>; body: string; signal: AbortSignal | null },
) => PromiseLike<Response>;

export function throughFetch(fetch: unknown, givenRegion: unknown, endpoint: unknown): Transport {
  checkFunction("fetch", fetch);
  const region = checkText("region", givenRegion).trim();
  // It becomes part of a host name.
  if (!/^[a-z0-9-]+$/.test(region))
    throw new RangeError(`region is ${JSON.stringify(region)}; give an AWS region, such as "eu-west-1"`);
  const url = endpoint === undefined ? `https://dynamodb.${region}.amazonaws.com/` : checkText("endpoint", endpoint);
  if (!/^https?:\/\//.test(url)) throw new RangeError("endpoint must begin with https:// or http://");
  return {
    async send({ operation, body }, options) {
      const headers = {
        "content-type": "application/x-amz-json-1.0",
        "x-amz-target": `DynamoDB_20120810.${operation}`,
      };
      const response = await (fetch as SignedFetch)(url, {
        method: "POST",
        headers,
        body,
        signal: options?.signal ?? null,
      });
      if (!isObject(response) || !("arrayBuffer" in response)) throw new ClientError("fetch must return its Response");
      const date = response.headers.get("date") ?? undefined;
      return { status: response.status, body: new Uint8Array(await response.arrayBuffer()), date };
    },
    region: async () => region,
  };
}
