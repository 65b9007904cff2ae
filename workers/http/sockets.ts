/** The opening of a WebSocket. */
import type { Context } from "hono";
import { fail } from "../../core/errors.ts";
import { AUTHORIZATION_PROTOCOL, STREAM_PROTOCOL } from "../../core/message.ts";
import { fromBase64Url } from "../../core/opaque.ts";
import type { Credentials } from "../../service/accounts/authenticate.ts";
import { credentialsOf } from "./client.ts";

const PROTOCOL_HEADER = "Sec-WebSocket-Protocol";

export function isUpgrade({ req }: Context): boolean {
  return req.header("Upgrade")?.toLowerCase() === "websocket";
}

export function protocolsOf({ req }: Context): string[] {
  return (req.header(PROTOCOL_HEADER) ?? "").split(",").map((name) => name.trim());
}

/** A browser can set no header on a WebSocket but its subprotocols, and a URL ends up in logs. */
export function streamCredentials(context: Context): Credentials {
  const carrier = protocolsOf(context).find((name) => name.startsWith(AUTHORIZATION_PROTOCOL));
  if (!carrier) return credentialsOf(context.req.header("Authorization"));
  const encoded = carrier.slice(AUTHORIZATION_PROTOCOL.length);
  if (!/^[\w-]*$/.test(encoded) || encoded.length % 4 === 1) {
    fail("CREDENTIALS_WRONG", `What follows "${AUTHORIZATION_PROTOCOL}" must be base64url.`);
  }
  return credentialsOf(new TextDecoder().decode(fromBase64Url(encoded)));
}

/** It names the first of `protocols` that the client has offered. */
export function switchProtocols(
  context: Context,
  webSocket: WebSocket | null,
  protocols: readonly string[] = [STREAM_PROTOCOL],
): Response {
  const chosen = protocols.find((name) => protocolsOf(context).includes(name));
  const headers = new Headers(chosen ? { [PROTOCOL_HEADER]: chosen } : {});
  return new Response(null, { status: 101, webSocket, headers });
}
