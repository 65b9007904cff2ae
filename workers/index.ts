import { Accounts as AccountsObject } from "../durable-objects/accounts/accounts.ts";
import { Catalog as CatalogObject } from "../durable-objects/catalog/catalog.ts";
import { CommitState as CommitStateObject } from "../durable-objects/commit-state.ts";
import { ConsumerGroup as ConsumerGroupObject } from "../durable-objects/consumer-group/consumer-group.ts";
import { Discovery as DiscoveryObject } from "../durable-objects/discovery.ts";
import { GatewayHub as GatewayHubObject } from "../durable-objects/hubs/gateway-hub.ts";
import { MqttHub as MqttHubObject } from "../durable-objects/hubs/mqtt-hub.ts";
import { WriteHub as WriteHubObject } from "../durable-objects/hubs/write-hub.ts";
import { KeyShard as KeyShardObject } from "../durable-objects/key-shard.ts";
import { PipeRegistry as PipeRegistryObject } from "../durable-objects/pipe-registry/pipe-registry.ts";
import { PipeTask as PipeTaskObject } from "../durable-objects/pipe-task.ts";
import { Region as RegionObject } from "../durable-objects/region/region.ts";
import { Rejections as RejectionsObject } from "../durable-objects/rejections.ts";
import { DEPTH_HEADER } from "../formats/batch.ts";
import { depthAfter } from "../platform/call-depth.ts";
import type { Env } from "../platform/env.ts";
import { counted } from "../rpc/counted.ts";
import { app } from "./app.ts";

export const Accounts = counted(AccountsObject);
export const Catalog = counted(CatalogObject);
export const CommitState = counted(CommitStateObject);
export const ConsumerGroup = counted(ConsumerGroupObject);
export const Discovery = counted(DiscoveryObject);
export const GatewayHub = counted(GatewayHubObject);
export const KeyShard = counted(KeyShardObject);
export const MqttHub = counted(MqttHubObject);
export const PipeRegistry = counted(PipeRegistryObject);
export const PipeTask = counted(PipeTaskObject);
export const Region = counted(RegionObject);
export const Rejections = counted(RejectionsObject);
export const WriteHub = counted(WriteHubObject);

export default {
  fetch(request: Request, env: Env, context: ExecutionContext): Response | Promise<Response> {
    const header = request.headers.get(DEPTH_HEADER);
    return app.fetch(request, header ? { ...env, callDepth: depthAfter(header) } : env, context);
  },
};
