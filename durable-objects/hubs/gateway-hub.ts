import { z } from "zod";
import type { GatewayReport, PresentGateway } from "../../core/gateway.ts";
import { parseJson } from "../../formats/json/parse.ts";
import type { GatewayHubApi } from "../../rpc/hubs.ts";
import type { Served } from "../../rpc/stub.ts";
import { type Attachment, type Connect, Hub, isOpen } from "./hub.ts";

const POLICY_VIOLATION = 1008;

/** Within these bounds a report fits a socket's attachment. */
const REPORT: z.ZodType<GatewayReport> = z.object({
  name: z.string().max(255),
  ports: z
    .array(
      z.object({
        protocol: z.string().max(16),
        port: z.int(),
        tls: z.boolean(),
        connections: z.int(),
      }),
    )
    .max(8),
});

type Peer = Pick<PresentGateway, "address" | "connectedAt">;

function reportIn(data: string | ArrayBuffer): GatewayReport | null {
  try {
    return REPORT.parse(
      parseJson(typeof data === "string" ? Buffer.from(data) : new Uint8Array(data)),
    );
  } catch {
    return null;
  }
}

/**
 * The WebSockets of gateways, each with its latest report. A gateway is listed just as long as its
 * socket is open, so there is no heartbeat to pay for and no row to go stale.
 */
export class GatewayHub extends Hub<Peer, GatewayReport> implements Served<GatewayHubApi> {
  protected readonly onConnect: Connect<Peer, GatewayReport> = (socket) => ({
    receive(data) {
      const report = reportIn(data);
      if (report) socket.save(report);
      else socket.close(POLICY_VIOLATION);
    },
    end: () => socket.close(),
  });

  gateways(): PresentGateway[] {
    return this.ctx
      .getWebSockets()
      .filter(isOpen)
      .flatMap((socket) => {
        const { peer, resting }: Attachment<Peer, GatewayReport> = socket.deserializeAttachment();
        return resting ? { ...peer, ...resting } : [];
      });
  }
}
