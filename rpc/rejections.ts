import type { Journal } from "../core/rejections.ts";
import type { Env } from "../platform/env.ts";
import { remote } from "./stub.ts";

/** The deployment's journal of refused writes. `record` adds counts, so it is never repeated. */
export interface RejectionsApi {
  record(news: Journal): Promise<void>;
  /** What is shown is stored first, so that no counter is ever seen to fall. */
  read(): Promise<Journal>;
}

export function rejectionsOf(env: Env): RejectionsApi {
  return remote(env, "REJECTIONS", "rejections");
}
