/** The headers that only a gateway and its deployment have a use for. */

/** `HEADRACE_GATEWAY_KEY`, a space, and the address of the client that the request is made for. */
export const CLIENT_HEADER = "headrace-client";
/** In place of that address, in a request that names each of its clients itself. */
export const MANY_CLIENTS = "-";
/** On a failure to which IoTDB gives another status code than to others of its kind. */
export const IOTDB_CODE_HEADER = "headrace-iotdb-code";
