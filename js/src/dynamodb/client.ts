/** Sending the core's calls through the user's AWS SDK client. */

import type * as Sdk from "@aws-sdk/client-dynamodb";
import { explain } from "../base/arguments.js";
import { codeOf, exchange, type Response } from "../base/aws.js";
import { StoreError } from "../base/errors.js";
import { missingDriver } from "../base/peer.js";
import { nextSlice } from "../base/time.js";
import { engine } from "../engine/index.js";
import type { Call, Operation } from "../engine/messages.js";
import { ONCE, type RenewalOptions } from "../store/requests.js";

export type { Response };

export function loadSdk(): typeof Sdk {
  try {
    return require("@aws-sdk/client-dynamodb");
  } catch (cause) {
    throw missingDriver("leasekit/dynamodb", "@aws-sdk/client-dynamodb", "@aws-sdk/client-dynamodb", cause);
  }
}

/** Resolves with the last raw response, whatever its status, and rejects if there was none. */
export async function send(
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
export function regionOf(client: Sdk.DynamoDBClient): Promise<string | undefined> {
  return (async () => client.config.region())().catch(() => undefined);
}

export function isPage(operation: Operation, { status }: Response): boolean {
  return operation === "Scan" && status === 200;
}

/** Explains a call that got no response. */
export function unanswered(table: string, operation: Operation, cause: unknown): StoreError {
  const detail = explain(cause);
  const code = codeOf(cause, detail);
  const { kind, message } = engine().call((core) => core.dynamodbFailure(table, operation, code, detail));
  return new StoreError(kind, message, { cause });
}

/** The wire has binary values in base64, and the SDK wants them as bytes. */
function readInput(body: string): Sdk.ScanCommandInput {
  const input = JSON.parse(body);
  for (const value of Object.values<{ B?: string | Uint8Array }>(input.ExpressionAttributeValues ?? {})) {
    if (typeof value.B === "string") value.B = Uint8Array.from(atob(value.B), (letter) => letter.charCodeAt(0));
  }
  return input;
}
