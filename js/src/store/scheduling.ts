/** What leasekit's own stores can do for schedulers and locks, beyond what any store can. */

import type { Store } from "./types.js";

export const SCHEDULING = Symbol("scheduling");

export type Scheduling =
  | { readonly kind: "dynamodb"; readonly table: string }
  | {
      readonly kind: "postgres";
      /** A worker's calls have a connection of their own. It rejects with a `StoreError`. */
      bulk(text: string, isOfWorker: boolean, signal: AbortSignal): Promise<string>;
      /** Calls `nudge` whenever the server says that keys are due. Returns how to stop. */
      listen(nudge: () => void): () => void;
      /** Gives `hear` each notification about a lock that has this `start`. Returns how to stop. */
      listenForTurns(start: string, hear: (payload: string) => void): () => void;
      /** Runs `work` in the open transaction of `client`. If that throws, the transaction fails. */
      within(client: unknown, work: (inside: Inside) => Promise<void>): Promise<void>;
    };

/** What a scheduler can do in the application's transaction. */
export interface Inside {
  /** The core's `Look`. */
  look(): Promise<{ exists: boolean; timeMs: number }>;
  /** Posts the core's letters. The statement leaves at once. */
  mail(letters: string): Promise<void>;
}

export function schedulingOf(rows: Store): Scheduling | undefined {
  return (rows as { [SCHEDULING]?(): Scheduling })[SCHEDULING]?.();
}
