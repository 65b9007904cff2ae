import type { CallDepth } from "./call-depth.ts";

export interface Env {
  readonly CATALOG: DurableObjectNamespace;
  readonly ACCOUNTS: DurableObjectNamespace;
  readonly REGION: DurableObjectNamespace;
  readonly KEY_SHARD: DurableObjectNamespace;
  readonly PIPE_REGISTRY: DurableObjectNamespace;
  readonly PIPE_TASK: DurableObjectNamespace;
  readonly CONSUMER_GROUP: DurableObjectNamespace;
  readonly COMMIT_STATE: DurableObjectNamespace;
  readonly DISCOVERY: DurableObjectNamespace;
  readonly REJECTIONS: DurableObjectNamespace;
  readonly MQTT_HUB: DurableObjectNamespace;
  readonly WRITE_HUB: DurableObjectNamespace;
  readonly GATEWAY_HUB: DurableObjectNamespace;
  readonly FILES: R2Bucket;
  readonly METADATA: D1Database;
  /** Only under `headrace serve`. */
  readonly DISK?: Fetcher;
  /** Added for each object, and for a request from another deployment. Absent in any other request. */
  readonly callDepth?: CallDepth;
  readonly [variable: `HEADRACE_${string}`]: unknown;
}
