import assert from "node:assert/strict";
import { test } from "node:test";
import { Monitor, memory } from "leasekit";
import { startWorker } from "../support/share.js";

test("several monitors give one text", async (t) => {
  const [busy, idle] = [new Monitor(), new Monitor()];
  await startWorker(t, memory(), { keys: ["a"], monitor: busy }).hold();
  const text = Monitor.prometheus([
    { monitor: busy, labels: { fleet: "a" } },
    { monitor: idle, labels: { fleet: "b" } },
  ]);
  assert.deepEqual(text.match(/^(# TYPE )?leasekit_leases_held.*/gm), [
    "# TYPE leasekit_leases_held gauge",
    'leasekit_leases_held{fleet="a"} 1',
    'leasekit_leases_held{fleet="b"} 0',
  ]);
  assert.doesNotMatch(text, /lag_seconds/);
});

test("what would make an invalid text is refused, and the monitor works on", () => {
  const monitor = new Monitor();
  for (const name of ["kind", "1x", "", "__name__"]) {
    assert.throws(() => monitor.prometheus({ labels: { [name]: "a" } }), { name: "RangeError", message: /rename it/ });
  }
  assert.throws(() => Monitor.prometheus([{ monitor }, { monitor }]), /the same labels/);
  for (const workers of [monitor, [monitor], [null], [{ monitor, labels: new Map([["a", "b"]]) }]]) {
    assert.throws(() => Monitor.prometheus(workers), { name: "TypeError", message: /give a|give \{/ });
  }
  assert.match(monitor.prometheus(), /^leasekit_healthy 0$/m);
});
