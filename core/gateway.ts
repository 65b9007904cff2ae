/** The headers that only a gateway and its deployment have a use for. */

/** `HEADRACE_GATEWAY_KEY`, a space, and the address of the client that the request is made for. */
export const CLIENT_HEADER = "headrace-client";
/** On a failure to which IoTDB gives another status code than to others of its kind. */
export const IOTDB_CODE_HEADER = "headrace-iotdb-code";
