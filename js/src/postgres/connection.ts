/** One connection of the store's own, made as the application's pool makes its. */

import { explain } from "../base/arguments.js";
import { unlessAborted } from "../base/time.js";
import { randomSeed } from "../engine/instance.js";
import type { Statement } from "../engine/messages.js";
import { answerOf, faultOf, type OwnClient, type Recipe } from "./driver.js";
import { engine, type PostgresOutcome } from "./engine.js";

/** A broken connection also fails its query. Without a listener, its event would end the process. */
export function ignore(): void {}

export class Connection {
  /** Marks its statements, so that another connection can cancel them. */
  readonly tag = randomSeed();
  readonly #pool: Recipe;
  readonly #client: OwnClient;
  #isOpen = false;

  constructor(pool: Recipe) {
    this.#pool = pool;
    try {
      // A copy of the options would lack the password, which is not enumerable.
      this.#client = new pool.Client(pool.options);
    } catch (error) {
      throw { code: "Settings", message: explain(error) };
    }
    this.#client.on("error", () => {
      this.#isOpen = false;
    });
  }

  onNotification(listener: (payload: string | undefined) => void): void {
    this.#client.on("notification", ({ payload }) => listener(payload));
  }

  get isOpen(): boolean {
    return this.#isOpen;
  }

  /** Connects, and runs the pool's hooks for a new client. Whoever gets a rejection closes it. */
  async open(signal: AbortSignal): Promise<void> {
    const [pool, client] = [this.#pool, this.#client];
    const { onConnect, verify } = pool.options;
    await unlessAborted(client.connect(), signal);
    this.#isOpen = true;
    await unlessAborted(onConnect?.(client), signal);
    pool.emit("connect", client);
    if (!verify) return;
    await unlessAborted(new Promise<void>((pass, fail) => verify(client, (it) => (it ? fail(it) : pass()))), signal);
  }

  /** It never rejects, and has no time limit. */
  async run(statement: Statement): Promise<PostgresOutcome> {
    try {
      const { parameter } = statement;
      const text = engine().call((core) => core.postgresTagged(statement.text, this.tag));
      return answerOf(await (parameter === null ? this.#client.query(text) : this.#client.query(text, [parameter])));
    } catch (error) {
      return faultOf(error);
    }
  }

  keepProcessAlive(keeps: boolean): void {
    try {
      if (keeps) this.#client.ref?.();
      else this.#client.unref?.();
    } catch {
      // Not every runtime's socket has the two.
    }
  }

  /** It does not wait for the server, which may be silent. */
  close(): void {
    const client = this.#client;
    if (this.#isOpen || !client.connection) (async () => client.end())().catch(ignore);
    this.#isOpen = false;
    (async () => client.connection?.stream.destroy())().catch(ignore);
  }
}
