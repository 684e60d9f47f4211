/** What every runtime has, and Jest's jsdom lacks. It is looked up at use, so that importing never throws. */

type Hidden = Pick<typeof globalThis, "TextEncoder" | "TextDecoder" | "MessageChannel">;

/** Unlike an import of Node's module, this is nothing that a bundler for the browser would try to follow. */
function find<N extends keyof Hidden>(name: N, nodeModule: string): Hidden[N] {
  const found = globalThis[name] ?? (globalThis.process?.getBuiltinModule?.(nodeModule) as Hidden | undefined)?.[name];
  if (!found) throw new Error(`leasekit needs ${name}; under Jest, use the environment "node", or Node 20.16 or later`);
  return found as Hidden[N];
}

export function toUtf8(text: string): Uint8Array<ArrayBuffer> {
  return new (find("TextEncoder", "util"))().encode(text) as Uint8Array<ArrayBuffer>;
}

export function fromUtf8(bytes: Uint8Array): string {
  return new (find("TextDecoder", "util"))().decode(bytes);
}

export function messageChannel(): MessageChannel {
  return new (find("MessageChannel", "worker_threads"))();
}

export function throwIfAborted(signal: AbortSignal | undefined): void {
  if (signal?.aborted) throw signal.reason;
}

/**
 * Whether timers and I/O belong to one request, and end with it, as in workerd and Vercel's edge runtime.
 * Calls must then share nothing that waits.
 */
export function isEdge(): boolean {
  const { navigator, EdgeRuntime } = globalThis as { navigator?: { userAgent: string }; EdgeRuntime?: string };
  return navigator?.userAgent === "Cloudflare-Workers" || EdgeRuntime !== undefined;
}
