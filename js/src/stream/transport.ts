/** Sending the core's calls through the user's client. */

import { explain } from "../base/arguments.js";
import { codeOf, exchange } from "../base/aws.js";
import type { KinesisCall, KinesisResponse } from "../engine/messages.js";

/** Gives one response, or a subscription's events, each only when it is asked for. It never throws. */
export type Transport = (call: KinesisCall, signal: AbortSignal) => AsyncIterator<KinesisResponse, void>;

export function unanswered(error: unknown): KinesisResponse {
  const detail = explain(error);
  return { unanswered: { code: codeOf(error, detail), detail } };
}

/** The wire has a time in seconds, and the SDK wants a date. */
export function readInput(body: string) {
  return JSON.parse(body, (name, value) => (name === "Timestamp" ? new Date(Math.round(value * 1000)) : value));
}

/** Sends the command that `sdk` has for an operation. */
export async function respond(
  client: unknown,
  sdk: object,
  operation: string,
  input: unknown,
  options: { isForeign: boolean; signal: AbortSignal },
): Promise<KinesisResponse> {
  try {
    const command = new (Reflect.get(sdk, `${operation}Command`))(input);
    const sender = client as Parameters<typeof exchange>[0];
    const { status, body, date } = await exchange(sender, command, { isPage: true, ...options });
    return { http: { status, body, date: Math.max(0, Date.parse(date ?? "")) || null } };
  } catch (error) {
    return unanswered(error);
  }
}

/** The transports of the streams in memory, by what stands for their client. They know nothing of fan-out. */
export const standIns = new WeakMap<object, Transport>();
