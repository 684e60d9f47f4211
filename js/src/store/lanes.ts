import type { Listed, Listing, Row } from "./types.js";

type Entry = readonly [lookAt: number, key: string];

/** The index of a scheduler's rows in memory: a sorted array for each lane. */
export class Lanes {
  readonly #lanes = new Map<string, Entry[]>();

  /** Takes in that the row of `key` has changed. */
  replace(key: string, former: Row | undefined, row: Row | undefined): void {
    this.#edit(key, former, (lane, at) => lane.splice(at, 1));
    this.#edit(key, row, (lane, at, entry) => lane.splice(at, 0, entry));
  }

  list({ lane: name, fromMs, untilMs, limit }: Listing, rows: ReadonlyMap<string, Row>): Listed {
    const lane = this.#lanes.get(name) ?? [];
    const [start, end] = [placeOf(lane, [fromMs, ""]), placeOf(lane, [untilMs + 1, ""])];
    if (limit === null) return { count: Math.max(0, end - start) };
    return { rows: lane.slice(start, Math.min(end, start + limit)).map(([, key]) => rows.get(key) as Row) };
  }

  #edit(key: string, row: Row | undefined, edit: (lane: Entry[], at: number, entry: Entry) => void): void {
    const { lane: name, lookAt }: { lane?: { S: string }; lookAt?: { N: string } } = JSON.parse(row ?? "{}");
    if (!name || !lookAt) return;
    const [lane, entry] = [this.#lanes.get(name.S) ?? [], [Number(lookAt.N), key] as const];
    this.#lanes.set(name.S, lane);
    edit(lane, placeOf(lane, entry), entry);
  }
}

/** How many entries come before this one. */
function placeOf(lane: readonly Entry[], [lookAt, key]: Entry): number {
  let [low, high] = [0, lane.length];
  while (low < high) {
    const middle = (low + high) >>> 1;
    const [otherAt, otherKey] = lane[middle] as Entry;
    if (otherAt < lookAt || (otherAt === lookAt && otherKey < key)) low = middle + 1;
    else high = middle;
  }
  return low;
}
