import assert from "node:assert/strict";
import { test } from "node:test";
import { inspect } from "node:util";
import { memory, share } from "leasekit";
import { dynamodb } from "leasekit/dynamodb";
import { sqlite } from "leasekit/sqlite";
import { clientFor } from "../support/dynoxide.js";

const unopened = { ...memory(), open: () => assert.fail("the store was opened") };
const handler = () => {};

for (const [options, message] of [
  [undefined, /the options is undefined; give an object/],
  [["a"], /the options is an array/],
  [{ leaseDuration: 5 }, /"leaseDuration" is not known.*leaseDurationMs/],
  [{ leaseDurationMs: "10s" }, /leaseDurationMs is the string "10s"; give a whole number of milliseconds/],
  [{ leaseDurationMs: Number.NaN }, /leaseDurationMs is NaN/],
  [{ leaseDurationMs: 1000.5 }, /leaseDurationMs is 1000.5/],
  [{ leaseDurationMs: 10 }, /leaseDurationMs: .* choose 100 ms to a day/],
  [{ leaseDurationMs: 2 ** 50 }, /leaseDurationMs: .* to a day/],
  [{ windUpTimeoutMs: 0 }, /windUpTimeoutMs: .* choose 1 ms/],
  [{ leaveTimeoutMs: -1 }, /leaveTimeoutMs is -1/],
  [{ maxLeases: 0 }, /maxLeases: .* choose 1 or more/],
  [{ maxLeases: Number.POSITIVE_INFINITY }, /maxLeases is Infinity.*leave it out/],
  [{ maxLeases: 3n }, /maxLeases is the bigint 3n/],
  [{ worker: "" }, /worker: .* 1 to 256/],
  [{ worker: 7 }, /worker is 7; give a string/],
  [{ keys: "a,b" }, /keys is the string "a,b"; give an array/],
  [{ keys: null }, /keys is null/],
  [{ keys: Promise.resolve(["a"]) }, /keys is a promise/],
  [{ keys: [] }, /keys: the list of keys is empty/],
  [{ keys: ["a", 1] }, /keys\[1\] is 1; give a string/],
  [{ keys: [""] }, /a key is empty/],
  [{ keys: ["a\ud800"] }, /keys\[0\] has a lone surrogate at index 1/],
  [{ keys: ["é".repeat(513)] }, /1026 bytes; shorten it to 1024/],
  [{ keys: Array.from({ length: 100_001 }, (_, n) => `${n}`) }, /more than 100000 keys/],
  [{ keys: [{ key: "a", parent: "b" }] }, /"parent" is not known in keys\[0\]/],
  [{ keys: [{ key: "a", parents: "b" }] }, /keys\[0\].parents is the string "b"/],
  [{ keys: [{ key: "a", parents: ["a"] }] }, /cycle/],
  [{ signal: new AbortController() }, /signal is an object; give an AbortSignal/],
  [{ onEvent: true }, /onEvent is true; give a function/],
  [{ logger: console.log }, /logger is a function; give an object with a warn method/],
]) {
  test(`share refuses ${inspect(options, { breakLength: Infinity, compact: true }).slice(0, 60)} before it opens the store`, async () => {
    await assert.rejects(share(unopened, options, handler), { name: /^(Type|Range)Error$/, message });
  });
}

test("share refuses a wrong store or handler", async () => {
  await assert.rejects(share(memory, {}, handler), /the store is a function; give memory\(\)/);
  await assert.rejects(share(unopened, {}), /the handler is undefined/);
});

test("the stores refuse wrong options", () => {
  assert.throws(() => sqlite(), /sqlite's options is undefined/);
  assert.throws(() => sqlite({ file: "a.db" }), /"file" is not known/);
  for (const path of ["", ":memory:", "a.db "]) assert.throws(() => sqlite(path), /name a file/);
  assert.throws(() => sqlite({ path: "a.db", scope: "" }), /scope is empty/);
  assert.throws(() => dynamodb({ table: "leases" }), /client is undefined; give a DynamoDBClient/);
  assert.throws(() => dynamodb({ client: { send() {}, config: { serviceId: "S3" } }, table: "t" }), /DynamoDBClient/);
  assert.throws(() => dynamodb({ client: clientFor("http://127.0.0.1:1") }), /table is undefined/);
});
