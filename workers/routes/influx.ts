import type { App } from "../http.ts";

export function influxRoutes(_app: App): void {}
