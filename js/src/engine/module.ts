/** Any of the WASM modules that `bindings/js` makes. `messages.ts` lists what each one has. */

import type { Now, RoundsAction, RoundsInput, Step } from "./messages.js";

/** Something that lives in the instance's memory. */
export interface Resource {
  free(): void;
}

const collector =
  typeof FinalizationRegistry === "function"
    ? new FinalizationRegistry<Resource>((resource) => {
        try {
          resource.free();
        } catch {
          // The instance has trapped, and its memory goes with it.
        }
      })
    : undefined;

/** Gives a machine's memory back once nobody uses it any more. It must not be freed in another way. */
export function freeWhenUnused(machine: Resource): void {
  collector?.register(machine, { free: machine.free });
}

/** A state machine that the driver can run. */
export interface Machine<I, A> extends Resource {
  step(monotonic: number, wall: number, input: I | "tick"): Step<A>;
}

/** A machine that talks to a store in rounds, and ends with an output or an error. */
export type Rounds<R, O, E> = Machine<RoundsInput, RoundsAction<R, O, E>>;

/** Settings, of which any member at any depth may be left out. */
export type Given<T> = T extends readonly (infer M)[]
  ? readonly Given<M>[]
  : T extends Uint8Array
    ? T
    : { [K in keyof T]?: Given<T[K]> | undefined };

interface Exports {
  start(kind: string, settings: unknown, seed: bigint): Machine<unknown, unknown> & { query: Query };
  call(name: string, values: unknown[]): unknown;
}
type Query = (monotonic: number, wall: number, name: string, values: unknown[]) => unknown;

/** `members`, and a method for every other name. It has no `then`, so that it does not pass for a promise. */
function withMethods(members: object, method: (name: string) => unknown): object {
  const methods = new Proxy(
    {},
    { get: (_, name) => (typeof name === "string" && name !== "then" ? method(name) : undefined) },
  );
  return Object.setPrototypeOf(members, methods);
}

/** Makes a method of each of an instance's functions, and of each of its machines' questions. */
export function wrap<M>(instance: unknown): M {
  const { start, call } = instance as Exports;
  function startMachine(kind: string, settings: unknown, seed = 0n): object {
    const machine = start(kind, settings, seed);
    const members = { step: machine.step.bind(machine), free: machine.free.bind(machine) };
    return withMethods(
      members,
      (name) =>
        (now: Now, ...values: unknown[]) =>
          machine.query(now.monotonic, now.wall, name, values),
    );
  }
  return withMethods(
    { start: startMachine },
    (name) =>
      (...values: unknown[]) =>
        call(name, values),
  ) as M;
}
