import pTimeout from "p-timeout";
import type { HeadraceError } from "../../core/errors.ts";
import { MIB } from "../../core/limits.ts";
import { settingsOf } from "../../core/settings.ts";
import { asExpected } from "../../service/caller.ts";
import type { Call } from "./route.ts";

/** In bytes or characters. */
const BUFFERED_MAX = MIB;
/** A closed connection shows only when it is written to, so a silent stream sends filler this often. */
const FILLER_MS = 500;

export interface StreamFormat<Part> {
  readonly type: string;
  join(parts: Part[]): Part;
  /** Means nothing between two parts. */
  filler(): Part;
  /** What ends a reply that fails after its status has gone out. */
  failure(error: HeadraceError): Part;
}

/**
 * A reply that is small and quick is sent whole, so that a failure has its proper status. Any other
 * takes its parts only as fast as the client reads them. `leaving` is aborted when the client has gone.
 */
export async function streamed<Part extends string | Uint8Array>(
  { env, context }: Call<unknown, unknown>,
  leaving: AbortController,
  parts: AsyncGenerator<Part, void>,
  format: StreamFormat<Part>,
  streamAfterMs: number = settingsOf(env).tuning.wholeReplyMs,
): Promise<Response> {
  let pending: Promise<IteratorResult<Part, void>> | undefined;
  /** Null at the end, and filler if nothing comes in time. */
  const nextWithin = async (milliseconds: number): Promise<Part | null> => {
    pending ??= parts.next();
    const next = await pTimeout(pending, { milliseconds, message: false });
    if (!next) return format.filler();
    pending = undefined;
    return next.done ? null : next.value;
  };
  // The request is kept alive until its work has let go of what it holds.
  const leave = (): void => {
    leaving.abort();
    context.executionCtx.waitUntil(parts.return().catch(() => {}));
  };
  context.req.raw.signal.addEventListener("abort", leave);

  const headers = { "Content-Type": format.type };
  const first: Part[] = [];
  const streamsAt = Date.now() + streamAfterMs;
  for (let length = 0; length < BUFFERED_MAX && Date.now() < streamsAt; ) {
    const part = await nextWithin(Math.max(1, streamsAt - Date.now()));
    if (part === null) return new Response(format.join(first), { headers });
    first.push(part);
    length += part.length;
  }
  const encoder = new TextEncoder();
  const bytesOf = (part: string | Uint8Array): Uint8Array =>
    typeof part === "string" ? encoder.encode(part) : part;
  const body = new ReadableStream<Uint8Array>({
    start: (stream) => stream.enqueue(bytesOf(format.join(first.splice(0)))),
    async pull(stream) {
      try {
        const part = await nextWithin(FILLER_MS);
        if (part === null) stream.close();
        else stream.enqueue(bytesOf(part));
      } catch (error) {
        if (leaving.signal.aborted) return;
        stream.enqueue(bytesOf(format.failure(asExpected(error))));
        stream.close();
      }
    },
    cancel: leave,
  });
  return new Response(body, { headers });
}
