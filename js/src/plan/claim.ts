/** The calls that follow a take. */

import { checkFunction, checkText, isObject, wrongType } from "../base/arguments.js";
import { CheckpointRefused, LeaseLost, StoreError } from "../base/errors.js";
import { toUtf8 } from "../base/platform.js";
import { now } from "../base/time.js";
import type { ClaimAction, ClaimInput, Order } from "../engine/messages.js";
import { core } from "./engine.js";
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

async function exchange(send: Send, call: Take["call"]): Promise<{ status: number; body: Uint8Array }> {
  const encode = (json: object): Uint8Array => toUtf8(JSON.stringify(json));
  try {
    const answer = await send(call);
    if ("arrayBuffer" in answer)
      return { status: (answer as Response).status, body: new Uint8Array(await (answer as Response).arrayBuffer()) };
    return {
      status: 200,
      body: encode({ Attributes: "Attributes" in answer ? toWire(answer.Attributes) : undefined }),
    };
  } catch (error) {
    if (!isObject(error) || error.name !== "ConditionalCheckFailedException") throw error;
    return { status: 400, body: encode({ __type: error.name, Item: error.Item && toWire(error.Item) }) };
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
  const { validMs, workAfterMs, runnable } = take;
  const machine = core().start("claim", { table, take: { key, validMs, workAfterMs, runnable } });
  const step = (input: ClaimInput): ClaimAction | undefined =>
    machine.step(now().monotonic, now().wall, input).actions[0];
  const reply = async (call: Take["call"]): Promise<ClaimInput> => ({ responded: await exchange(send, call) });

  step("tick");
  const begun = step(await reply(take.call));
  if (begun?.type !== "done") {
    machine.free();
    if (begun?.type === "failed") throw new StoreError("unavailable", begun.error.message);
    return undefined;
  }

  async function carryOut(order: Order): Promise<void> {
    let action = step({ order });
    while (action?.type === "send") action = step(await reply(action.call as Take["call"]));
    if (action?.type === "failed") throw new StoreError(action.error.kind, action.error.message);
    if (action?.type !== "refused") return;
    const { lost, message } = action.error;
    throw lost ? new LeaseLost(lost, message) : new CheckpointRefused(message);
  }
  let last: Promise<unknown> = Promise.resolve();
  const order = (order: Order): Promise<void> => {
    const done = last.then(() => carryOut(order));
    last = done.catch(() => {});
    return done;
  };
  return {
    key,
    token: BigInt(begun.token),
    cursor: begun.cursor ?? undefined,
    get held() {
      return machine.held(now());
    },
    get wanted() {
      return machine.wanted(now());
    },
    renew: () => order("renew"),
    checkpoint: async (cursor) => order({ checkpoint: checkText("the cursor", cursor) }),
    finish: () => order("finish"),
    release: () => order("release"),
  };
}
