import { fail, quoted } from "./errors.ts";

// Cursors, receipts and file URLs carry what is needed to find their object again. They are no
// secret and no proof: whoever brings one is checked like any other request.

/** Clients keep these across an upgrade, so each starts with its format. */
const FORMAT_VERSION = 1;
const ASCII = /^[ -~]*$/;
const FORM = /^([1-9]\d?)\.(.*)$/;

export function toOpaque(value: unknown): string {
  const json = JSON.stringify(value);
  // Every write gets a receipt, and ASCII is its own UTF-8.
  const content = ASCII.test(json)
    ? urlSafe(btoa(json))
    : toBase64Url(new TextEncoder().encode(json));
  return `${FORMAT_VERSION}.${content}`;
}

/** Undefined for text that `toOpaque` did not make. The caller checks the shape. */
export function fromOpaque(text: string): unknown {
  const [, format, content = ""] = FORM.exec(text) ?? [];
  if (Number(format) > FORMAT_VERSION) {
    fail("NOT_SUPPORTED", `${quoted(text)} has format ${format}, from a newer release.`);
  }
  try {
    return JSON.parse(new TextDecoder().decode(fromBase64Url(content)));
  } catch {
    return undefined;
  }
}

export function toBase64Url(bytes: Uint8Array): string {
  let binary = "";
  for (const byte of bytes) binary += String.fromCharCode(byte);
  return urlSafe(btoa(binary));
}

function urlSafe(base64: string): string {
  return base64.replaceAll("+", "-").replaceAll("/", "_").replaceAll("=", "");
}

export function fromBase64Url(text: string): Uint8Array<ArrayBuffer> {
  const binary = atob(text.replaceAll("-", "+").replaceAll("_", "/"));
  return Uint8Array.from(binary, (character) => character.charCodeAt(0));
}
