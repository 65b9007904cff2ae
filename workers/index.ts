import { app } from "./app.ts";

export { Catalog } from "../durable-objects/catalog/catalog.ts";
export { Discovery } from "../durable-objects/discovery/discovery.ts";
export { KeyShard } from "../durable-objects/key-shard.ts";
export { PipeRegistry } from "../durable-objects/pipe/pipe-registry.ts";
export { Region } from "../durable-objects/region/region.ts";
export { Rejections } from "../durable-objects/rejections/rejections.ts";
export { CommitState } from "../durable-objects/subscription/commit-state.ts";
export { ConsumerGroup } from "../durable-objects/subscription/consumer-group.ts";
export { PipeTask } from "./pipes/pipe-task.ts";

export default { fetch: app.fetch };
