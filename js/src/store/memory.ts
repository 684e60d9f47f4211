import { apply } from "./apply.js";
import { Lanes } from "./lanes.js";
import type { Row, Store } from "./types.js";

/** A store in this process's memory, for tests and for workers that share one process. */
export function memory(): Store {
  return table(undefined);
}

function table(lanes: Lanes | undefined): Store {
  const [rows, schedulers] = [new Map<string, Row>(), new Map<string, Store>()];
  let workers: Store | undefined;
  return {
    workerRows: () => (workers ??= memory()),
    schedulerRows: (name) => schedulers.get(name) ?? (schedulers.set(name, table(new Lanes())).get(name) as Store),
    list: async (listing) => lanes?.list(listing, rows) ?? {},
    scan: async () => ({ rows: [...rows.values()] }),
    get: async (key) => rows.get(key),
    write: async (write) => {
      const outcome = apply(rows.get(write.key), write);
      if (outcome.applied) {
        lanes?.replace(write.key, rows.get(write.key), outcome.row);
        if (outcome.row === undefined) rows.delete(write.key);
        else rows.set(write.key, outcome.row);
      }
      return outcome;
    },
  };
}
