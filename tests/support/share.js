import { share } from "leasekit";
import "./clock.js";
import { aborted, until } from "./wait.js";

/**
 * Runs `share` in this process until `stop()` or the end of the test `t`, and records what it sees.
 * The default handler only waits to be wound up.
 */
export function startWorker(t, store, options, handler = (lease) => aborted(lease.signal)) {
  const controller = new AbortController();
  const [holds, events, warnings] = [[], [], []];
  const recording = { onEvent: (event) => events.push(event), logger: { warn: (text) => warnings.push(text) } };
  const done = share(store, { ...recording, signal: controller.signal, ...options }, (lease) => {
    holds.push(lease);
    return handler(lease);
  });
  const stop = () => {
    controller.abort();
    return done;
  };
  t.after(stop);
  return {
    holds,
    events,
    warnings,
    done,
    stop,
    heldKeys: () => holds.flatMap((lease) => (lease.held ? [lease.key] : [])).sort(),
    hold: (index = 0) => until(`hold ${index}`, () => holds[index]),
    event: (kind) => until(`an event ${kind}`, () => events.find((event) => event.kind === kind)),
  };
}

/** Changes a row behind the workers' backs. `values` maps attributes to the store interface's values. */
export function tamper(store, key, values) {
  const patch = Object.entries(values).map(([attribute, set]) => ({ attribute, edit: { set } }));
  return store.write({ key, expect: [], patch, delete: false });
}

export async function itemOf(store, key) {
  return JSON.parse((await store.get(key)) ?? "null");
}
