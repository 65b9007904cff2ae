/**
 * Runs in workerd, in place of miniflare's R2 bucket, which it extends. Miniflare passes an upload
 * through two streams and a digest 4 KiB at a time, on the one thread that also runs the Worker, and
 * that took more time than all of a write's other steps. This lets the runtime itself move a new object
 * to disk, in miniflare's own tables and folders. Every other call is left to miniflare.
 */
import { R2BucketObject as MiniflareBucket } from "miniflare:bucket";

const METADATA_SIZE_HEADER = "cf-r2-metadata-size";
const REQUEST_HEADER = "cf-r2-request";
const KEY_BYTES_MAX = 1024;

/** How the runtime describes a call to R2. It comes before the upload in the request's body. */
interface Call {
  readonly version: number;
  readonly method: string;
  readonly object: string;
}

/** One with no condition, checksum or metadata. */
function isPlainPut({ version, method, object, ...options }: Call): boolean {
  const isEmpty = (option: unknown): boolean => Object.keys(Object(option)).length === 0;
  return (
    method === "put" &&
    new TextEncoder().encode(object).length <= KEY_BYTES_MAX &&
    Object.values(options).every(isEmpty)
  );
}

async function readPrefix(body: ReadableStream<Uint8Array>, length: number): Promise<Uint8Array> {
  const reader = body.getReader({ mode: "byob" });
  const { value } = await reader.readAtLeast(length, new Uint8Array(length));
  reader.releaseLock();
  return value as Uint8Array;
}

export class R2BucketObject extends MiniflareBucket {
  constructor(state: DurableObjectState, env: unknown) {
    super(state, env);
    const putInPieces = this.put;
    this.put = async (request) => {
      const body = request.body as ReadableStream<Uint8Array>;
      const callBytes = await readPrefix(body, Number(request.headers.get(METADATA_SIZE_HEADER)));
      const call: Call = JSON.parse(new TextDecoder().decode(callBytes));
      const size = Number(request.headers.get("Content-Length")) - callBytes.length;
      // A stream that has been read from cannot be a body.
      const rest = body.pipeThrough(new FixedLengthStream(size));
      if (!isPlainPut(call) || this.#has(call.object)) {
        const whole = new Blob([callBytes, await new Response(rest).arrayBuffer()]);
        return putInPieces(
          new Request(request.url, { method: "PUT", headers: request.headers, body: whole }),
        );
      }
      await this.#store(call.object, rest, size);
      const head = JSON.stringify({ ...call, method: "head" });
      return this.get({ headers: new Map([[REQUEST_HEADER, head]]) });
    };
  }

  #has(key: string): boolean {
    const found = this.state.storage.sql.exec("SELECT 1 FROM _mf_objects WHERE key = ?", key);
    return found.toArray().length > 0;
  }

  /** Its ETag is no MD5, as that of a multipart upload is none. Files carry checksums of their own. */
  async #store(key: string, upload: ReadableStream, size: number): Promise<void> {
    const blobId = await this.blob.put(upload);
    const version = crypto.randomUUID().replaceAll("-", "");
    this.state.storage.sql.exec(
      `INSERT OR REPLACE INTO _mf_objects
         (key, blob_id, version, size, etag, uploaded, checksums, http_metadata, custom_metadata)
       VALUES (?, ?, ?, ?, ?, ?, '{}', '{}', '{}')`,
      key,
      blobId,
      version,
      size,
      `${version}-1`,
      Date.now(),
    );
  }
}
