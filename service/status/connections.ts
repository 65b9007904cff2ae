import { requireCommon } from "../../core/auth/checks.ts";
import type { PresentGateway } from "../../core/gateway.ts";
import { settingsOf } from "../../core/settings.ts";
import { gatewayHubOf, hubAt } from "../../rpc/hubs.ts";
import type { Caller } from "../caller.ts";

export interface Connections {
  readonly hubs: readonly {
    protocol: "mqtt" | "write-stream";
    number: number;
    connections: number;
  }[];
  readonly gateways: readonly PresentGateway[];
  /** Without a gateway key, no gateway can be believed, so none is listed. */
  readonly listsGateways: boolean;
}

export async function listConnections({ env, principal }: Caller): Promise<Connections> {
  requireCommon(principal, "SYSTEM");
  const { mqttHubs, streamHubs, gatewayKey } = settingsOf(env);
  const kinds = [
    ["mqtt", "MQTT_HUB", mqttHubs],
    ["write-stream", "WRITE_HUB", streamHubs],
  ] as const;
  const counting = kinds.flatMap(([protocol, binding, length]) =>
    Array.from({ length }, async (_, number) => ({
      protocol,
      number,
      connections: await hubAt(env, binding, number).connections(),
    })),
  );
  const [hubs, gateways] = await Promise.all([Promise.all(counting), gatewayHubOf(env).gateways()]);
  gateways.sort((a, b) => a.connectedAt - b.connectedAt);
  return { hubs, gateways, listsGateways: gatewayKey !== null };
}
