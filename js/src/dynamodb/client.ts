/** Sending the core's calls through the user's AWS SDK client. */

import type * as Sdk from "@aws-sdk/client-dynamodb";
import { checkClient, exchange, type Response } from "../base/aws.js";
import { missingDriver } from "../base/peer.js";
import { nextSlice } from "../base/time.js";
import type { Call } from "../engine/messages.js";
import { ONCE, type RenewalOptions } from "../store/requests.js";
import type { Transport } from "./store.js";

export function throughClient(client: unknown): Transport {
  const sdk = loadSdk();
  checkClient(client, "DynamoDB", "a DynamoDBClient from @aws-sdk/client-dynamodb");
  return {
    send: (call, options) => send(sdk, client as Sdk.DynamoDBClient, call, options),
    region: () => regionOf(client as Sdk.DynamoDBClient),
  };
}

function loadSdk(): typeof Sdk {
  try {
    return require("@aws-sdk/client-dynamodb");
  } catch (cause) {
    throw missingDriver("leasekit/dynamodb", "@aws-sdk/client-dynamodb", "@aws-sdk/client-dynamodb", cause);
  }
}

/** Resolves with the last raw response, whatever its status, and rejects if there was none. */
async function send(
  sdk: typeof Sdk,
  client: Sdk.DynamoDBClient,
  { operation, body }: Call,
  options: RenewalOptions | undefined,
): Promise<Response> {
  // The SDK takes a millisecond or more for each call, and a worker makes dozens at once.
  await nextSlice();
  // The commands differ only in their input and output types, neither of which is looked at here.
  const command = new (sdk[`${operation}Command`] as typeof Sdk.ScanCommand)(readInput(body));
  const isForeign = !(client instanceof sdk.DynamoDBClient);
  return exchange(client, command, {
    isPage: operation === "Scan" || operation === "Query",
    once: options?.[ONCE],
    isForeign,
    signal: options?.signal,
  });
}

/** A client without one says so at its first call. */
function regionOf(client: Sdk.DynamoDBClient): Promise<string | undefined> {
  return (async () => client.config.region())().catch(() => undefined);
}

/** The wire has binary values in base64, and the SDK wants them as bytes. */
function readInput(body: string): Sdk.ScanCommandInput {
  const input = JSON.parse(body);
  for (const value of Object.values<{ B?: string | Uint8Array }>(input.ExpressionAttributeValues ?? {})) {
    if (typeof value.B === "string") value.B = Uint8Array.from(atob(value.B), (letter) => letter.charCodeAt(0));
  }
  return input;
}
