import { fromBase64Url, toBase64Url } from "./auth/base64url.ts";

// Message ids, receipts and file URLs carry what is needed to find their object again. They are no
// secret and no proof: whoever brings one is checked like any other request.

export function toOpaque(value: unknown): string {
  return toBase64Url(new TextEncoder().encode(JSON.stringify(value)));
}

/** Undefined for text that `toOpaque` did not make. The caller checks the shape. */
export function fromOpaque(text: string): unknown {
  try {
    return JSON.parse(new TextDecoder().decode(fromBase64Url(text)));
  } catch {
    return undefined;
  }
}
