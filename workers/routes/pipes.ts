import type { App } from "../http.ts";

export function pipeRoutes(_app: App): void {}
