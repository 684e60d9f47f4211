import { nextTurn, now } from "../base/time.js";
import type { Reply, Request } from "../engine/messages.js";
import { engine, type PostgresPlace } from "./engine.js";
import type { Session } from "./server.js";

interface Job {
  request: Request;
  signal: AbortSignal | undefined;
  resolve(reply: Reply): void;
  reject(error: unknown): void;
}

/** Sends the requests that wait for one lease table together, in one round trip. */
export class Queue {
  readonly #session: Session;
  readonly #place: PostgresPlace;
  readonly #mostRequests = engine().call((core) => core.postgresLimits())[0];
  readonly #jobs: Job[] = [];
  #isFlushing = false;

  constructor(session: Session, place: PostgresPlace) {
    this.#session = session;
    this.#place = place;
  }

  call(request: Request, signal: AbortSignal | undefined): Promise<Reply> {
    return new Promise((resolve, reject) => {
      this.#jobs.push({ request, signal, resolve, reject });
      if (!this.#isFlushing) void this.#flush();
    });
  }

  async #flush(): Promise<void> {
    this.#isFlushing = true;
    // The other requests of this step come first.
    await undefined;
    while (this.#jobs.length > 0) {
      const jobs = this.#jobs.splice(0, this.#mostRequests);
      for (const job of jobs) if (job.signal?.aborted) job.reject(job.signal.reason);
      const sent = this.#send(jobs.filter((job) => !job.signal?.aborted)).catch((error) => {
        for (const job of jobs) job.reject(error);
      });
      if (!this.#session.isSerial) continue;
      await sent;
      // The replies can bring more requests. A full call leaves at once, and the server works on it meanwhile.
      if (this.#jobs.length < this.#mostRequests) await nextTurn();
    }
    this.#isFlushing = false;
  }

  async #send(jobs: Job[]): Promise<void> {
    if (jobs.length === 0) return;
    const [requests, abandoned] = [jobs.map((job) => job.request), new AbortController()];
    const instance = engine();
    const call = instance.call((core) => core.start("postgresCall", [this.#place, requests]));
    const signals = new Set(jobs.map((job) => job.signal));
    const giveUp = (): void => {
      if (jobs.every((job) => job.signal?.aborted)) abandoned.abort();
    };
    for (const signal of signals) signal?.addEventListener("abort", giveUp);
    try {
      const outcome = await this.#session.run(
        instance.call(() => call.statement(now())),
        abandoned.signal,
      );
      const replies = instance.call(() => call.replies(now(), outcome));
      for (const [index, reply] of replies.entries()) jobs[index]?.resolve(reply);
    } finally {
      instance.free(call);
      for (const signal of signals) signal?.removeEventListener("abort", giveUp);
    }
  }
}
