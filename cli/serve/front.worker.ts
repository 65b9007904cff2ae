/** Runs in workerd, around the Worker, and does for a local run what Cloudflare's edge does. */

/** Past any body that the service accepts, so that refusing one as too large is heard too. */
const DRAIN_BYTES_MAX = 128 * 1024 * 1024;
/** A sender that pauses this long is waiting for the reply. */
const DRAIN_PAUSE_MS_MAX = 250;

export interface FetchHandler<Env = unknown> {
  fetch(request: Request, env: Env, context: ExecutionContext): Response | Promise<Response>;
}

export function front<Env>(handler: FetchHandler<Env>): FetchHandler<Env> {
  return {
    async fetch(request, env, context) {
      // workerd looks at its sockets and timers only when it has nothing else to do, so a few
      // busy connections can starve the rest. A timer makes each request queue for the next look.
      await scheduler.wait(0);
      const response = await handler.fetch(request, env, context);
      if (!request.bodyUsed && request.body?.locked === false) await drain(request.body);
      return response;
    },
  };
}

/** workerd resets a connection whose body went unread, and the sender would never see why. */
async function drain(body: ReadableStream<Uint8Array>): Promise<void> {
  const reader = body.getReader();
  for (let bytes = 0; bytes < DRAIN_BYTES_MAX; ) {
    const chunk = await new Promise<Uint8Array | undefined>((resolve) => {
      const pause = setTimeout(() => resolve(undefined), DRAIN_PAUSE_MS_MAX);
      reader
        .read()
        .then(
          ({ value }) => resolve(value),
          () => resolve(undefined),
        )
        .finally(() => clearTimeout(pause));
    });
    if (chunk === undefined) return;
    bytes += chunk.length;
  }
}
