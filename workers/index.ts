import { app } from "./app.ts";

export { Accounts } from "../durable-objects/accounts/accounts.ts";
export { Catalog } from "../durable-objects/catalog/catalog.ts";
export { CommitState } from "../durable-objects/commit-state.ts";
export { ConsumerGroup } from "../durable-objects/consumer-group/consumer-group.ts";
export { Discovery } from "../durable-objects/discovery.ts";
export { KeyShard } from "../durable-objects/key-shard.ts";
export { MqttHub } from "../durable-objects/mqtt-hub.ts";
export { PipeRegistry } from "../durable-objects/pipe-registry/pipe-registry.ts";
export { PipeTask } from "../durable-objects/pipe-task.ts";
export { Region } from "../durable-objects/region/region.ts";
export { Rejections } from "../durable-objects/rejections.ts";

export default { fetch: app.fetch };
