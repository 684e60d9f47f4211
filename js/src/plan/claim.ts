/** The calls that follow a take. */

import { checkFunction, checkText, isObject, wrongType } from "../base/arguments.js";
import { CheckpointRefused, type EndReason, LeaseLost, StoreError, type StoreErrorKind } from "../base/errors.js";
import { toUtf8 } from "../base/platform.js";
import { now } from "../base/time.js";
import { type CoreClaim, exportsOf } from "./engine.js";
import { toWire } from "./pages.js";
import type { Take } from "./types.js";

/** Sends one call to DynamoDB, and gives the `Response` of `fetch`, or whatever the AWS SDK returns or throws. */
export type Send = (call: Take["call"]) => PromiseLike<object>;

/**
 * A hold that a take has begun. Nothing renews it but these methods, which run one after another.
 *
 * They reject with a `LeaseLost` once it is over. After any other failure it goes on until it runs out.
 */
export interface Claim {
  /** The lease. */
  readonly key: string;
  /** The fencing token: larger than that of every earlier hold on this key. */
  readonly token: bigint;
  /** The last checkpoint when this hold began. */
  readonly cursor: string | undefined;
  /** Whether work may go on now. It reads the clocks. Just after a steal it is false for the take's `workAfterMs`. */
  readonly held: boolean;
  /** Whether the last write showed that someone has asked for the lease. Then checkpoint, and release. */
  readonly wanted: boolean;
  /** Extends the hold by the take's `validMs`. Call it about every third of that. */
  renew(): Promise<void>;
  /** Stores where work resumes, and extends the hold likewise. */
  checkpoint(cursor: string): Promise<void>;
  /** Marks the key as done for good, and ends the hold. */
  finish(): Promise<void>;
  /** Ends the hold, and gives the lease to whoever has asked for it. On a hold that is over it does nothing. */
  release(): Promise<void>;
}

interface Answer {
  call?: Take["call"];
  error?: { message: string; lost?: EndReason | null; kind?: StoreErrorKind };
}

const clocks = (): Float64Array => Float64Array.of(now().monotonic, now().wall);

/** The status and the body. */
async function exchange(send: Send, call: Take["call"]): Promise<[number, Uint8Array]> {
  const encode = (json: object): Uint8Array => toUtf8(JSON.stringify(json));
  try {
    const answer = await send(call);
    if ("arrayBuffer" in answer)
      return [(answer as Response).status, new Uint8Array(await (answer as Response).arrayBuffer())];
    return [200, encode({ Attributes: "Attributes" in answer ? toWire(answer.Attributes) : undefined })];
  } catch (error) {
    if (!isObject(error) || error.name !== "ConditionalCheckFailedException") throw error;
    return [400, encode({ __type: error.name, Item: error.Item && toWire(error.Item) })];
  }
}

/**
 * Sends a take's call, and resolves with the hold that it has begun. There is none if someone was quicker, or if the
 * take only asks for a handoff. Pass over a take for a key that you hold.
 *
 * @example
 * const lease = await claim(take, (call) => client.send(new UpdateItemCommand(JSON.parse(call.body))));
 */
export async function claim(take: Take, send: Send): Promise<Claim | undefined> {
  if (!isObject(take) || !isObject(take.call))
    throw wrongType("the take", take, "one of a plan's takes, with its call");
  checkFunction("send", send);
  const [key, table] = [checkText("the take's key", take.key), JSON.parse(take.call.body).TableName];
  const sentAt = clocks();
  const response = await exchange(send, take.call);
  const times = Float64Array.of(take.validMs, take.workAfterMs, ...sentAt, ...clocks());
  try {
    const core = exportsOf().Claim.begin(table, key, take.runnable, times, ...response);
    return core && follow(core, key, send);
  } catch (error) {
    throw typeof error === "string" ? new StoreError("unavailable", error) : error;
  }
}

function follow(core: CoreClaim, key: string, send: Send): Claim {
  let last: Promise<unknown> = Promise.resolve();
  async function carryOut(name: string, cursor: string): Promise<void> {
    let answer: Answer = JSON.parse(core.order(name, cursor, clocks()));
    while (answer.call) answer = JSON.parse(core.receive(...(await exchange(send, answer.call)), clocks()));
    if (!answer.error) return;
    const { message, lost, kind } = answer.error;
    throw lost ? new LeaseLost(lost, message) : kind ? new StoreError(kind, message) : new CheckpointRefused(message);
  }
  const order = (name: string, cursor = ""): Promise<void> => {
    const done = last.then(() => carryOut(name, cursor));
    last = done.catch(() => {});
    return done;
  };
  return {
    key,
    token: core.token(),
    cursor: core.cursor(),
    get held() {
      return core.held(clocks());
    },
    get wanted() {
      return core.wanted();
    },
    renew: () => order("renew"),
    checkpoint: async (cursor) => order("checkpoint", checkText("the cursor", cursor)),
    finish: () => order("finish"),
    release: () => order("release"),
  };
}
