/** The WebSocket subprotocol of a subscription's stream. */
export const STREAM_PROTOCOL = "headrace.v1";
/** Offered beside it, followed by what the Authorization header would hold, in base64url. */
export const AUTHORIZATION_PROTOCOL = "authorization.";
