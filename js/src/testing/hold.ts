/** A hold and a batch that a test controls. They are what a worker makes, on a row of their own. */

import { checkOptions, checkText, isBytes, isObject } from "../base/arguments.js";
import { CheckpointRefused, LeaseLost, WindUp } from "../base/errors.js";
import { nextTurn, now } from "../base/time.js";
import { TRANSACTIONS, type Transactions } from "../base/transactions.js";
import { engine } from "../engine/index.js";
import type { Delivery, Progress, TestHoldMachine } from "../engine/messages.js";
import { kit } from "../engine/testing.js";
import { createHold, type Hold } from "../share/hold.js";
import { cursorOf } from "../share/links.js";
import { Validity } from "../share/validity.js";
import { type Batch, createBatch, type KinesisRecord, type LastBatch, type StreamRecord } from "../stream/batch.js";
import { bytesOf } from "./stream.js";

/** What a test can do with a hold or a batch, and learn from it. Neither runs out by itself. */
export interface TestControls {
  /** Aborts the signal, as a peer's request for the lease does. Checkpoints still work. */
  windUp(): void;
  /** Ends the hold, as another worker's claim does. Checkpoints fail from now on. */
  lose(): void;
  /** What the handler itself has stored, in order, also with `checkpointIn`. For a batch these are sequence numbers. */
  checkpoints(): string[];
}

/** What `testHold` makes. */
export interface TestHold extends Hold, TestControls {}

/** What `testBatch` makes. */
export interface TestBatch<R extends StreamRecord = KinesisRecord> extends Batch<R>, TestControls {}

/** Where a test's hold starts. */
export interface TestHoldOptions {
  /** `test` by default. */
  readonly key?: string | undefined;
  /** The last checkpoint; none by default. */
  readonly cursor?: string | undefined;
}

/** A record's data, or any of its members but its place. */
export type TestRecord<R> =
  string | Uint8Array | (Partial<Omit<R, keyof StreamRecord | "data">> & { readonly data?: string | Uint8Array });

/** What sort of batch a test's is. */
export interface TestBatchOptions {
  /** Makes it a last batch. Its records then stand for those that were delivered before. */
  readonly last?: LastBatch | undefined;
  /** 1 by default. */
  readonly attempt?: number | undefined;
}

export function control(row: TestHoldMachine): [hold: Hold, controls: TestControls, delivery: Delivery | null] {
  const [grant, delivery] = kit().call(() => row.begin(now()));
  const validity = new Validity(kit(), grant.until);
  const noteEnd = (): void => {
    const ended = kit().call(() => row.ended(now()));
    if (ended) validity.end(new LeaseLost(...ended));
  };
  const save = async (progress: Progress): Promise<void> => {
    const error = kit().call(() => row.save(now(), progress));
    noteEnd();
    if (error) throw validity.ended ?? new CheckpointRefused(error.message);
  };
  const controls: TestControls = {
    windUp: () =>
      validity.windUp(
        new WindUp(
          "handoff",
          engine().call((core) => core.describeWindUp("handoff", grant.key)),
        ),
      ),
    lose() {
      kit().call(() => row.lose(now()));
      noteEnd();
    },
    checkpoints: () => kit().call(() => row.checkpoints(now())),
  };
  const report = (load: number): void => engine().checkRange((core) => core.checkLoad(load, true));
  const hold = createHold(grant, validity, { save, report, alive() {}, resume: nextTurn });
  const pretend = async (cursor: string | undefined): Promise<void> => {
    if (validity.ended) throw validity.ended;
    if (cursor !== undefined) await hold.checkpoint(cursor);
  };
  const transactions: Transactions = { pretend, cursorOf };
  return [Object.assign(hold, { [TRANSACTIONS]: transactions }), controls, delivery];
}

/**
 * A hold to give to a handler of `share`. Once the handler has finished its key, `ended` has the reason `finished`.
 *
 * @example
 * const hold = testHold({ cursor: "page-3" });
 * await handler(hold);
 * assert.deepEqual(hold.checkpoints(), ["page-4"]);
 */
export function testHold(options: TestHoldOptions = {}): TestHold {
  const { key = "test", cursor } = checkOptions("the options", options, ["key", "cursor"]);
  const [name, start] = [checkText("key", key), cursor === undefined ? undefined : checkText("cursor", cursor)];
  const [hold, controls] = control(kit().checkRange((core) => core.start("testHold", [name, start ?? null])));
  return Object.assign(hold, controls);
}

/** A batch to give to a handler of `consume`. For changes of DynamoDB's, give their members, such as `newImage`. */
export function testBatch<R extends StreamRecord = KinesisRecord>(
  records: readonly TestRecord<R>[],
  options: TestBatchOptions = {},
): TestBatch<R> {
  checkOptions("the options", options, ["last", "attempt"]);
  const given = records.map((it): Record<string, unknown> => (isObject(it) && !isBytes(it) ? it : { data: it }));
  const stored = given.map(({ partitionKey = "key", data = "" }): [string, Uint8Array] => [
    checkText("partitionKey", partitionKey),
    bytesOf(data),
  ]);
  const [hold, controls, first] = control(kit().call((core) => core.start("testBatch", [stored, Date.now()])));
  const { last = null, attempt = 1 } = options;
  const delivery = { ...(first as Delivery), last, attempt, ...(last && { records: [] }) };
  const decode = (record: KinesisRecord): R =>
    ({ ...record, ...given.shift(), data: record.data }) as KinesisRecord & R;
  return Object.assign(createBatch(delivery, decode, hold), controls);
}
