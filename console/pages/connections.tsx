import type { JSX } from "react";
import type { PresentGateway } from "../../core/gateway.ts";
import { get } from "../api/client.ts";
import { REFRESH_MS, useLoad } from "../api/load.ts";
import { count, sum } from "../format.ts";
import { Figures } from "../ui/figures.tsx";
import { Card, Moment, Page } from "../ui/layout.tsx";
import { List } from "../ui/list.tsx";
import { Empty, Loaded } from "../ui/states.tsx";

const PROTOCOLS: Record<string, string> = {
  mqtt: "MQTT",
  thrift: "Thrift",
  "write-stream": "Write stream",
};

interface Reply {
  readonly hubs: readonly { protocol: string; number: number; connections: number }[];
  readonly gateways: readonly PresentGateway[];
  readonly listsGateways: boolean;
}

function protocolOf({ protocol }: { protocol: string }): string {
  return PROTOCOLS[protocol] ?? protocol;
}

function Listeners({ hubs, gateways, listsGateways }: Reply): JSX.Element {
  const ports = gateways.flatMap((gateway) =>
    gateway.ports.map((port) => ({ ...gateway, ...port })),
  );
  const totals = Object.entries(PROTOCOLS).map(([protocol, label]) => ({
    label,
    value: count(sum([...hubs, ...ports], (it) => (it.protocol === protocol ? it.connections : 0))),
  }));
  return (
    <>
      <Figures figures={totals} />
      <Card title="Gateways, for TCP">
        <List
          id="gateways"
          label="Gateway ports"
          columns={[
            {
              title: "Gateway",
              value: ({ name }) => name,
              cell: ({ name }) => <strong>{name}</strong>,
            },
            { title: "Address", value: ({ address }) => address ?? "", kind: "code" },
            { title: "Protocol", value: protocolOf, isFacet: true },
            { title: "Port", value: ({ port, tls }) => `${port}${tls ? " with TLS" : ""}` },
            {
              title: "Listed since",
              value: (it) => it.connectedAt,
              cell: (it) => <Moment at={it.connectedAt} />,
            },
            { title: "Connections", value: (it) => it.connections, kind: "number" },
          ]}
          rows={ports}
          keyOf={({ name, connectedAt, port }) => `${name} ${connectedAt} ${port}`}
          empty={
            <Empty title={listsGateways ? "No gateway is listed" : "Gateways cannot be listed yet"}>
              <code>headrace gateway</code> opens ports for Thrift and MQTT. It is listed here while
              it runs, if it and this deployment have the same <code>HEADRACE_GATEWAY_KEY</code>.
            </Empty>
          }
        />
      </Card>
      <Card title="Hubs, for WebSockets">
        <List
          id="hubs"
          label="Hubs"
          columns={[
            { title: "Protocol", value: protocolOf, isFacet: true },
            { title: "Hub", value: ({ number }) => number },
            { title: "Connections", value: (it) => it.connections, kind: "number" },
          ]}
          rows={hubs}
          keyOf={({ protocol, number }) => `${protocol} ${number}`}
          empty={null}
        />
      </Card>
    </>
  );
}

export function Connections(): JSX.Element {
  const load = useLoad(["connections"], (signal) => get<Reply>("/v1/connections", signal), {
    everyMs: REFRESH_MS,
  });
  return (
    <Page
      title="Connections"
      about="The connections that writers keep open. A gateway's count may be five seconds old."
    >
      <Loaded load={load}>{(reply) => <Listeners {...reply} />}</Loaded>
    </Page>
  );
}
