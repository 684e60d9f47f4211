import { isObject, wrongType } from "./arguments.js";

/** Keys that stand for a set too large to list. */
export interface Buckets {
  /** The keys to share: `bucket-0`, `bucket-1` and so on. */
  readonly keys: readonly string[];
  /** The key that `text` belongs to. It is the same in every host and every version. */
  keyOf(text: string): string;
}

export function countOf(buckets: unknown): number {
  if (!isObject(buckets) || !Array.isArray(buckets.keys))
    throw wrongType("buckets", buckets, "what buckets(n) returns");
  return buckets.keys.length;
}
