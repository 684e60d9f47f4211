import { apply } from "./apply.js";
import type { Row, Store } from "./types.js";

/** A store in this process's memory, for tests and for workers that share one process. */
export function memory(): Store {
  const rows = new Map<string, Row>();
  let workers: Store | undefined;
  return {
    workerRows: () => (workers ??= memory()),
    scan: async () => ({ rows: [...rows.values()] }),
    get: async (key) => rows.get(key),
    write: async (write) => {
      const outcome = apply(rows.get(write.key), write);
      if (outcome.applied) {
        if (outcome.row === undefined) rows.delete(write.key);
        else rows.set(write.key, outcome.row);
      }
      return outcome;
    },
  };
}
