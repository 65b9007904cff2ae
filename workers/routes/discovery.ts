import type { App } from "../http.ts";

export function discoveryRoutes(_app: App): void {}
