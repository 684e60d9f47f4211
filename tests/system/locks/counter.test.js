// Rust, Node and the real peer increment one counter while holders are killed, paused and cut off, and the server restarts.

import assert from "node:assert/strict";
import { describe, test } from "node:test";
import { startRelay } from "../../support/relay.js";
import { sleep, until } from "../../support/wait.js";
import { ours, peer } from "./support/contenders.js";
import { KINDS, startBackend } from "./support/servers.js";

const LEASE_MS = 2000;

/** Nothing protects it but the lock, and a check of the token. */
class Counter {
  value = 0;
  accepted = 0;
  refused = 0;
  #fence = 0n;

  read(token) {
    if (token > this.#fence) this.#fence = token;
    return this.value;
  }

  write(token, value) {
    if (token < this.#fence) return void this.refused++;
    this.value = value;
    this.accepted++;
  }
}

async function contend(t, kind, role) {
  const backend = await startBackend(kind);
  const counter = new Counter();
  /** Each was valid at some time after `from`, and still valid at some time after `to`. */
  const holds = [];
  const seats = [];
  let isOver = false;
  let failure;
  t.after(async () => {
    isOver = true;
    for (const { contender, relay } of seats) await Promise.all([contender?.stop(), relay?.stop()]);
    await backend.stop();
  });

  async function takeTurn(seat) {
    const { contender } = seat;
    await contender.acquire();
    const hold = { by: contender.label, from: performance.now() };
    hold.token = await contender.token();
    const add = async (number) => {
      const asked = performance.now();
      const answer = await contender.add(number);
      if (answer.held && !hold.to) holds.push(hold);
      if (answer.held) hold.to = asked;
      return answer;
    };
    const value = counter.read(hold.token);
    if ((await add(value)).held && seat.fault) await seat.fault(add);
    await sleep(20);
    // It writes even if it knows better, as a holder does that pauses after its last check.
    counter.write(hold.token, (await add(value)).sum);
    await contender.release();
    seat.turns++;
  }

  for (const language of ["rust", "node", "peer"]) {
    const relay = backend.port && language !== "peer" ? await startRelay(backend.port) : undefined;
    const start = () =>
      language === "peer"
        ? peer(role, backend, "/counter")
        : ours(language, role, backend.at(relay?.port), "/counter", LEASE_MS);
    const seat = { relay, start, contender: start(), turns: 0 };
    if (!seat.contender) continue;
    seats.push(seat);
    void (async () => {
      while (!isOver && !failure) {
        const { contender } = seat;
        await takeTurn(seat).catch((error) => {
          // On a busy machine the first contact can time out, and etcdctl gives up when its server restarts.
          const isExpected = /in time|Timeout/.test(error.message) || contender.label === "etcdctl";
          if (contender === seat.contender && !isExpected) failure ??= error;
        });
      }
    })();
  }

  const wait = (what, probe) =>
    until(what, () => {
      if (failure) throw failure;
      return probe();
    });
  const everyoneTakesTurns = () => {
    const before = seats.map((seat) => seat.turns);
    return wait(
      () => `turns after ${before}: ${seats.map((seat) => seat.turns)}`,
      () => seats.every((seat, index) => seat.turns >= before[index] + 2),
    );
  };
  /** Does something to a seat while it holds, between its read and its write. */
  const strike = async (seat, fault) => {
    let isDone = false;
    seat.fault = async (add) => {
      seat.fault = undefined;
      await fault(add).finally(() => (isDone = true));
    };
    await wait("the fault to pass", () => isDone);
    await everyoneTakesTurns();
  };
  const replaced = (meanwhile) => {
    const before = counter.accepted;
    return wait("a rival to take over", async () => {
      await meanwhile?.();
      return counter.accepted > before;
    });
  };

  await everyoneTakesTurns();
  for (const seat of seats.slice(0, 2)) {
    await strike(seat, async () => {
      const victim = seat.contender;
      seat.contender = seat.start();
      await victim.stop();
    });
    await strike(seat, async () => {
      seat.contender.signal("SIGSTOP");
      await replaced();
      seat.contender.signal("SIGCONT");
    });
    if (!seat.relay) continue;
    await strike(seat, async (add) => {
      seat.relay.cut();
      await replaced(() => add(0));
      seat.relay.mend();
    });
  }
  if (backend.restart) await strike(seats[role === "lock" ? 0 : 1], () => backend.restart());

  assert.equal(counter.value, counter.accepted, "no increment is lost");
  assert.ok(counter.refused >= (backend.port ? 4 : 2), "each holder that was replaced had its write refused");
  holds.sort((a, b) => a.from - b.from);
  holds.reduce((earlier, later) => {
    const pair = `${earlier.by} with ${earlier.token}, then ${later.by} with ${later.token}`;
    assert.ok(later.token > earlier.token, `tokens only rise: ${pair}`);
    assert.ok(later.from > earlier.to, `no two valid holds overlap: ${pair}`);
    return later;
  });
  t.diagnostic(`${counter.accepted} increments, ${counter.refused} stale writes refused`);
}

describe("an unprotected counter", { concurrency: 2 }, () => {
  for (const kind of KINDS) test(`under a lock on ${kind}`, (t) => contend(t, kind, "lock"));
  for (const kind of ["etcd", "zk"]) test(`under an election on ${kind}`, (t) => contend(t, kind, "elect"));
});
