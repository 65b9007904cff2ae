import type { PresentGateway } from "../core/gateway.ts";
import type { Env } from "../platform/env.ts";
import { remote } from "./stub.ts";

/** A hub gets its sockets by `fetch`. It is called only when someone looks at them. */
export interface HubApi {
  connections(): Promise<number>;
}

export interface GatewayHubApi {
  gateways(): Promise<PresentGateway[]>;
}

/** Hubs are named by their number, from 0. */
export function hubAt(env: Env, binding: "MQTT_HUB" | "WRITE_HUB", number: number): HubApi {
  return remote(env, binding, String(number));
}

export function gatewayHubOf(env: Env): GatewayHubApi {
  return remote(env, "GATEWAY_HUB", "0");
}
