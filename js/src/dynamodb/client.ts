/** Sending the core's calls through the user's AWS SDK client. */

import type * as Sdk from "@aws-sdk/client-dynamodb";
import { explain, isBytes, isObject } from "../arguments.js";
import { missingDriver } from "../driver.js";
import { engine } from "../engine/index.js";
import type { Call, Operation } from "../engine/messages.js";
import { StoreError } from "../errors.js";

export interface Response {
  status: number;
  body: Uint8Array;
}

interface HttpResponse {
  statusCode: number;
  body: unknown;
}

const EMPTY_PAGE = new TextEncoder().encode("{}");

export function loadSdk(): typeof Sdk {
  try {
    return require("@aws-sdk/client-dynamodb");
  } catch (cause) {
    throw missingDriver("leasekit/dynamodb", "@aws-sdk/client-dynamodb", "@aws-sdk/client-dynamodb", cause);
  }
}

/**
 * Sends one call as a real command, so that the client's credentials, retries and middleware all apply.
 * Resolves with the last raw response, whatever its status, and rejects if there was none.
 */
export async function send(
  sdk: typeof Sdk,
  client: Sdk.DynamoDBClient,
  { operation, body }: Call,
  signal: AbortSignal | undefined,
): Promise<Response> {
  // The commands differ only in their input and output types, neither of which is looked at here.
  const command = new (sdk[`${operation}Command`] as typeof Sdk.ScanCommand)(readInput(body));
  const last: { response?: Response } = {};
  command.middlewareStack.add(
    (next) => async (request) => {
      last.response = undefined;
      const result = await next(request);
      const http = result.response as HttpResponse;
      const bytes = isBytes(http.body) ? http.body : await client.config.streamCollector(http.body);
      last.response = { status: http.statusCode, body: bytes };
      // The SDK would take longer to decode a page than the core takes to use it.
      http.body = isPage(operation, last.response) ? EMPTY_PAGE : bytes;
      return result;
    },
    { name: "leasekitRawResponse", step: "deserialize", priority: "low" },
  );

  try {
    await client.send(command, { abortSignal: signal });
  } catch (error) {
    if (!last.response || last.response.status === 200) throw error;
  }
  if (!last.response) throw new Error("the client answered without an HTTP response, as a mock does");
  return last.response;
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

/** The SDK reports some of these as plain errors, which only their words tell apart. */
function codeOf(error: unknown, message: string): string {
  const { name, code } = isObject(error) ? error : { name: undefined, code: undefined };
  if (name === "CredentialsProviderError" || name === "TokenProviderError") return "NoCredentials";
  if (/credential object is not valid|credentials? (is|are) missing/i.test(message)) return "NoCredentials";
  if (/region is missing/i.test(message)) return "NoRegion";
  return typeof code === "string" ? code : typeof name === "string" ? name : "Error";
}

/** The wire has binary values in base64, and the SDK wants them as bytes. */
function readInput(body: string): Sdk.ScanCommandInput {
  const input = JSON.parse(body);
  for (const value of Object.values<{ B?: string | Uint8Array }>(input.ExpressionAttributeValues ?? {})) {
    if (typeof value.B === "string") value.B = Uint8Array.from(atob(value.B), (letter) => letter.charCodeAt(0));
  }
  return input;
}
