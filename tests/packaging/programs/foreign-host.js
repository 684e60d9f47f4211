/** A whole host, written from the WIT alone: a table in a Map, a virtual clock, and a handler that finishes at once. */
export function shareOneKey({ worker, store }, key) {
  const rows = new Map();
  function answer({ tag, val }) {
    if (tag === "scan") return { tag: "page", val: { tag: "rows", val: { rows: [...rows.values()] } } };
    if (tag === "get") return rows.has(val) ? { tag: "found", val: rows.get(val) } : { tag: "missing" };
    const outcome = store.apply(rows.get(val.key), val);
    if (outcome.tag === "applied") rows.set(val.key, outcome.val);
    return { tag: "written", val: outcome };
  }

  const keys = { tag: "fixed", val: [{ key, parents: [] }] };
  const machine = worker.Machine.start({ keys, kcl: { mode: "auto" } }, 7n);
  const inputs = [];
  let [time, grant] = [0n, undefined];
  for (let steps = 0; steps < 1000; steps++) {
    const now = { monotonic: time, wall: 1_800_000_000_000n + time };
    const { actions, wakeAt } = machine.step(now, inputs.shift() ?? { tag: "tick" });
    for (const { tag, val } of actions) {
      if (tag === "send") inputs.push({ tag: "replied", val: { id: val.id, reply: answer(val.request) } });
      if (tag === "start") {
        grant = val;
        inputs.push({ tag: "save", val: { hold: grant.hold, call: 1n, progress: { tag: "finish" } } });
      }
      if (tag === "saved") inputs.push({ tag: "returned", val: { hold: grant.hold } });
      if (tag === "stopped") return { token: grant.token, row: JSON.parse(rows.get(key)) };
    }
    if (inputs.length === 0) time = wakeAt;
  }
  throw new Error("the worker never stopped");
}
