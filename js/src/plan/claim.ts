/** The calls that follow a take. */

import { checkText, isObject, wrongType } from "../base/arguments.js";
import { CheckpointRefused, LeaseLost, StoreError } from "../base/errors.js";
import { toUtf8 } from "../base/platform.js";
import { now } from "../base/time.js";
import type { ClaimAction, ClaimInput, Order } from "../engine/messages.js";
import { freeWhenUnused } from "../engine/module.js";
import { checkStore, readWritten } from "../store/requests.js";
import type { Store } from "../store/types.js";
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

/** Returns how to make one write, and turn its outcome into an input. What the store or the function throws goes to the caller. */
function senderOf(target: Store | Send): (it: Pick<Take, "write" | "call">) => Promise<ClaimInput> {
  if (typeof target === "function") return async ({ call }) => ({ responded: await exchange(target, call) });
  checkStore(target);
  target.checkScope?.();
  return async ({ write }) => readWritten(await target.write(write));
}

/**
 * Sends a take's write, and resolves with the hold that it has begun. There is none if someone was quicker, or if the
 * take only asks for a handoff. Pass over a take for a key that you hold.
 *
 * @param target The store, or a function that sends a call to DynamoDB. A store of your own must be open.
 * @example
 * const hold = await claim(take, store);
 */
export async function claim(take: Take, target: Store | Send): Promise<Claim | undefined> {
  const reply = senderOf(target);
  if (!isObject(take) || !isObject(take.call) || (typeof target !== "function" && !isObject(take.write)))
    throw wrongType("the take", take, "one of a plan's takes, with its write and its call");
  const [key, table] = [checkText("the take's key", take.key), JSON.parse(take.call.body).TableName];
  const { validMs, workAfterMs, runnable } = take;
  const machine = core().start("claim", { table, take: { key, validMs, workAfterMs, runnable } });
  const step = (input: ClaimInput): ClaimAction | undefined =>
    machine.step(now().monotonic, now().wall, input).actions[0];

  step("tick");
  const first = await reply(take).catch((error) => {
    machine.free();
    throw error;
  });
  const begun = step(first);
  if (begun?.type !== "done") {
    machine.free();
    if (begun?.type === "failed") throw new StoreError("unavailable", begun.error.message);
    return undefined;
  }

  // The claim answers questions even after its release.
  freeWhenUnused(machine);

  async function carryOut(order: Order): Promise<void> {
    let action = step({ order });
    while (action?.type === "send") action = step(await reply(action as Pick<Take, "write" | "call">));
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
