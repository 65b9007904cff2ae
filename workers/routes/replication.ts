import type { App } from "../http.ts";

export function replicationRoutes(_app: App): void {}
