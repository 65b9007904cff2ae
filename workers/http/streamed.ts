import type { HeadraceError } from "../../core/errors.ts";
import { MIB } from "../../core/limits.ts";
import { asExpected } from "../../service/caller.ts";

/** A reply up to this many bytes or characters is sent whole, so that a failure within it has its proper status. */
const BUFFERED_MAX = MIB;

export interface StreamFormat<Part> {
  readonly type: string;
  join(parts: Part[]): Part;
  /** What ends a reply that fails after its status has gone out. */
  failure(error: HeadraceError): Part;
}

/** A reply that takes its parts only as fast as the client reads them. */
export async function streamed<Part extends string | Uint8Array>(
  parts: AsyncGenerator<Part, void>,
  format: StreamFormat<Part>,
): Promise<Response> {
  const headers = { "Content-Type": format.type };
  const first: Part[] = [];
  for (let length = 0; length < BUFFERED_MAX; ) {
    const next = await parts.next();
    if (next.done) return new Response(format.join(first), { headers });
    first.push(next.value);
    length += next.value.length;
  }
  const encoder = new TextEncoder();
  const bytesOf = (part: string | Uint8Array): Uint8Array =>
    typeof part === "string" ? encoder.encode(part) : part;
  const body = new ReadableStream<Uint8Array>({
    start: (stream) => stream.enqueue(bytesOf(format.join(first.splice(0)))),
    async pull(stream) {
      try {
        const next = await parts.next();
        if (next.done) stream.close();
        else stream.enqueue(bytesOf(next.value));
      } catch (error) {
        stream.enqueue(bytesOf(format.failure(asExpected(error))));
        stream.close();
      }
    },
    cancel: () => parts.return().then(() => {}),
  });
  return new Response(body, { headers });
}
