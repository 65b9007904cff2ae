import type { App } from "../http.ts";

export function transferRoutes(_app: App): void {}
