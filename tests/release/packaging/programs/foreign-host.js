/** A whole host, on `machines` alone: a table in a Map, a virtual clock, and a handler that finishes at once. */
export function shareOneKey({ machines }, key) {
  const rows = new Map();
  function answer({ scan, get, write }) {
    if (scan) return { page: { rows: { rows: [...rows.values()], next: null } } };
    if (get) return rows.has(get.key) ? { found: rows.get(get.key) } : "missing";
    const written = JSON.parse(machines.call(JSON.stringify({ apply: { row: rows.get(write.key), write } })));
    if (written.applied) rows.set(write.key, written.applied);
    return { written };
  }

  const worker = machines.Machine.start("worker", JSON.stringify({ keys: { fixed: [{ key }] } }), 7n);
  const inputs = [];
  let [time, grant] = [0n, undefined];
  for (let steps = 0; steps < 1000; steps++) {
    const step = JSON.parse(worker.step(time, 1_800_000_000_000n + time, JSON.stringify(inputs.shift() ?? "tick")));
    for (const action of step.actions) {
      if (action.type === "send") inputs.push({ replied: { id: action.id, reply: answer(action.request) } });
      if (action.type === "start") {
        grant = action;
        inputs.push({ save: { hold: grant.hold, call: 1, progress: "finish" } });
      }
      if (action.type === "saved") inputs.push({ returned: { hold: grant.hold } });
      if (action.type === "stopped") return { token: BigInt(grant.token), row: JSON.parse(rows.get(key)) };
    }
    if (inputs.length === 0) time = BigInt(step.wakeAt);
  }
  throw new Error("the worker never stopped");
}
