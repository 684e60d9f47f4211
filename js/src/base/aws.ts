/** Sending a command through the user's AWS SDK client, and getting the raw response. */

import { explain, isBytes, isObject, wrongType } from "./arguments.js";

export interface Response {
  status: number;
  body: Uint8Array;
  /** The `Date` header. */
  date: string | undefined;
}

interface HttpResponse {
  statusCode: number;
  headers: Record<string, string | undefined>;
  body: unknown;
}

/** What the clients and commands of every service have in common. */
interface Client {
  config: { streamCollector(stream: unknown): Promise<Uint8Array> };
  send(command: never, options: { abortSignal: AbortSignal | undefined }): Promise<unknown>;
}

interface Command {
  middlewareStack: { add(middleware: never, options: never): void };
}

interface Exchange {
  /** Whether a success is kept from the SDK, which would take longer to decode it than the core takes to use it. */
  isPage: boolean;
  /** Whether a refusal is kept from the SDK, which would retry a throttled call. */
  once?: boolean | undefined;
  /** Whether the client is from another copy of the SDK than the command. */
  isForeign: boolean;
  signal: AbortSignal | undefined;
}

/** The client or the command is not what it should be. */
export class ClientError extends Error {
  override readonly name = "ClientError";
}

/** `{}`. */
const EMPTY_PAGE = Uint8Array.of(0x7b, 0x7d);

/**
 * Sends a real command, so that the client's credentials, retries and middleware all apply.
 * Resolves with the last raw response, whatever its status, and rejects if there was none.
 */
export async function exchange(
  client: Client,
  command: Command,
  { isPage, once, isForeign, signal }: Exchange,
): Promise<Response> {
  const last: { wasSent?: true; response?: Response } = {};
  const capture = (next: (request: unknown) => Promise<{ response: HttpResponse }>) => async (request: unknown) => {
    last.wasSent = true;
    last.response = undefined;
    const result = await next(request);
    const http = result.response;
    const bytes = isBytes(http.body) ? http.body : await client.config.streamCollector(http.body);
    last.response = { status: http.statusCode, body: bytes, date: http.headers.date };
    const isKept = http.statusCode === 200 ? isPage : once && http.statusCode === 400;
    http.body = isKept ? EMPTY_PAGE : bytes;
    if (isKept) http.statusCode = 200;
    return result;
  };
  const place = { name: "leasekitRawResponse", step: "deserialize", priority: "low" };
  command.middlewareStack.add(capture as never, place as never);

  try {
    await client.send(command as never, { abortSignal: signal });
  } catch (error) {
    if (isForeign && !last.wasSent && isUnnamed(error)) throw new ClientError(explain(error), { cause: error });
    if (!last.response || last.response.status === 200) throw error;
  }
  if (!last.response) throw new ClientError("the client answered without an HTTP response, as a mock does");
  return last.response;
}

/** Failures of credentials and of the network have a name or a code. */
function isUnnamed(error: unknown): boolean {
  return isObject(error) && (error.name === "Error" || error.name === "TypeError") && error.code === undefined;
}

/** The SDK reports some of these as plain errors, which only their words tell apart. */
export function codeOf(error: unknown, message: string): string {
  const { name, code } = isObject(error) ? error : { name: undefined, code: undefined };
  if (name === "CredentialsProviderError" || name === "TokenProviderError") return "NoCredentials";
  if (/credential object is not valid|credentials? (is|are) missing/i.test(message)) return "NoCredentials";
  if (/region is missing/i.test(message)) return "NoRegion";
  return typeof code === "string" ? code : typeof name === "string" ? name : "Error";
}

export function checkClient(client: unknown, serviceId: string, wanted: string): void {
  const config = isObject(client) && typeof client.send === "function" ? client.config : undefined;
  if (!isObject(config) || config.serviceId !== serviceId) throw wrongType("client", client, `${wanted}, version 3`);
}
