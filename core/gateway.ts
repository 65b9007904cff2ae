/** What only a gateway and its deployment have a use for. */

/** `HEADRACE_GATEWAY_KEY`, a space, and the address of the client that the request is made for. */
export const CLIENT_HEADER = "headrace-client";
/** In place of that address, in a request that names each of its clients itself. */
export const MANY_CLIENTS = "-";
/** On a failure to which IoTDB gives another status code than to others of its kind. */
export const IOTDB_CODE_HEADER = "headrace-iotdb-code";

/** Where a gateway that has the key keeps a WebSocket open, and sends a report at each change. */
export const PRESENCE_PATH = "/v1/connections/gateway";

export interface GatewayReport {
  /** Of its machine. */
  readonly name: string;
  readonly ports: readonly {
    readonly protocol: string;
    readonly port: number;
    readonly tls: boolean;
    readonly connections: number;
  }[];
}

export interface PresentGateway extends GatewayReport {
  /** As the deployment sees it. */
  readonly address: string | null;
  readonly connectedAt: number;
}
