import { fail, messageOf } from "../core/errors.ts";

/** R2 fails now and then by design, so its failure is one to try again and not a bug. */
export function r2Failed(error: unknown): never {
  fail("UNAVAILABLE", `A call to R2 failed: ${messageOf(error)}`);
}

/** As much of the range as the object has, which may be nothing. Null when there is no object. */
export async function readRange(
  bucket: R2Bucket,
  key: string,
  offset: number,
  length: number,
): Promise<Uint8Array | null> {
  try {
    const object = await bucket.get(key, { range: { offset, length } });
    return object && new Uint8Array(await object.arrayBuffer());
  } catch (error) {
    // A range that starts past the end fails too, and trying that again would not help.
    const stored = await bucket.head(key).catch(r2Failed);
    return stored && stored.size <= offset ? new Uint8Array(0) : r2Failed(error);
  }
}
