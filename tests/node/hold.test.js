import assert from "node:assert/strict";
import { test } from "node:test";
import { CheckpointRefused, LeaseLost, memory } from "leasekit";
import { stall } from "../support/clock.js";
import { itemOf, startWorker, tamper } from "../support/share.js";
import { sleep, until } from "../support/wait.js";

const lost = (reason) => ({ constructor: LeaseLost, reason });
const refused = (message) => ({ constructor: CheckpointRefused, message });

test("keys, cursors and prepared state come back exactly", async (t) => {
  const store = memory();
  for (const text of ['\ufeff é𝄞\0\r\n"\\', "SHARD_END", "__proto__", "007"]) {
    const first = startWorker(t, store, { keys: [text] });
    const lease = await first.hold();
    assert.deepEqual(
      [lease.key, lease.cursor, lease.position, lease.prepared],
      [text, undefined, undefined, undefined],
    );
    await lease.checkpoint(text);
    await lease.prepare("", Buffer.from([0, 255]));
    await first.stop();
    const second = startWorker(t, store, { keys: [text] });
    const { cursor, prepared } = await second.hold();
    assert.deepEqual([cursor, prepared], [text, { cursor: "", state: new Uint8Array([0, 255]) }]);
    await second.stop();
  }
});

test("progress that cannot be stored is refused, and the hold goes on", async (t) => {
  const lease = await startWorker(t, memory(), { keys: ["a"] }).hold();
  await assert.rejects(lease.checkpoint(7), refused(/the cursor is 7; give a string/));
  await assert.rejects(lease.checkpoint("\udc00"), refused(/lone surrogate/));
  await assert.rejects(lease.checkpoint("x".repeat(65_537)), refused(/65537 bytes; keep it to 65536/));
  await assert.rejects(lease.prepare("1", "text"), refused(/give a Uint8Array/));
  await assert.rejects(lease.prepare("1", new Uint8Array(65_537)), refused(/65537 bytes/));
  await lease.checkpoint("x".repeat(65_536));
  assert.equal(lease.held, true);
});

test("a shard has a position that never moves back, and a token past 2^53 is exact", async (t) => {
  const store = memory();
  await tamper(store, "shardId-0", {
    leaseCounter: { number: "9007199254740992" },
    ownerSwitchesSinceCheckpoint: { number: "0" },
    checkpoint: { text: "4968146809614561950000" },
    checkpointSubSequenceNumber: { number: "3" },
  });
  const lease = await startWorker(t, store, {}).hold();
  assert.equal(lease.token, 9007199254740993n);
  assert.equal(lease.cursor, "4968146809614561950000:3");
  assert.deepEqual(lease.position, { sequence: "4968146809614561950000", subSequence: 3n });
  await assert.rejects(lease.checkpoint("5"), refused(/never moves back/));
  await assert.rejects(lease.checkpoint("page-2"), refused(/not a Kinesis position/));
});

test("a former holder's checkpoint is refused, with the reason", async (t) => {
  const store = memory();
  const lease = await startWorker(t, store, { keys: ["a"] }).hold();
  await lease.checkpoint("mine");
  await tamper(store, "a", { leaseOwner: { text: "thief" } });
  await assert.rejects(lease.checkpoint("late"), lost("taken"));
  assert.deepEqual([lease.held, lease.signal.reason.reason], [false, "taken"]);
  await assert.rejects(lease.finish(), { ...lost("taken"), message: /"a"/ });
  assert.equal((await itemOf(store, "a")).leasekitCursor.S, "mine");
});

test("held turns false in a stalled event loop, and a renewal that was under way does not revive it", async (t) => {
  const lease = await startWorker(t, memory(), { keys: ["a"], leaseDurationMs: 1000 }).hold();
  const saved = lease.checkpoint("applied, but acknowledged too late");
  stall(1000);
  assert.equal(lease.held, false);
  await assert.rejects(saved, lost("expired"));
  assert.deepEqual([lease.held, lease.signal.reason.reason], [false, "expired"]);
});

test("held turns false for good when only the wall clock has moved on, as after a suspend", async (t) => {
  const lease = await startWorker(t, memory(), { keys: ["a"] }).hold();
  const later = Date.now() + 60_000;
  const clock = t.mock.method(Date, "now", () => later);
  assert.equal(lease.held, false);
  clock.mock.restore();
  assert.equal(lease.held, false);
  await assert.rejects(lease.checkpoint("1"), lost("expired"));
});

test("a handler that ignores the wind-up loses its hold, and share still resolves", async (t) => {
  const worker = startWorker(t, memory(), { keys: ["a"], windUpTimeoutMs: 50 }, () => new Promise(() => {}));
  const lease = await worker.hold();
  await worker.stop();
  assert.equal(lease.held, false);
  await assert.rejects(lease.checkpoint("1"), lost("windUpTimeout"));
});

test("a handler that loops on checkpoints starves no timer, even when they are refused", async (t) => {
  for (const cursor of ["stored", 7]) {
    let rounds = 0;
    const worker = startWorker(t, memory(), { keys: ["a"] }, async (lease) => {
      for (; !lease.signal.aborted && rounds < 1e6; rounds++) await lease.checkpoint(cursor).catch(() => {});
    });
    await until("the loop", () => rounds > 0);
    await sleep(1);
    assert.ok(rounds < 1e6);
    await worker.stop();
  }
});
