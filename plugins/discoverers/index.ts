import { createRegistry } from "../registry.ts";
import type { TableDiscovererFactory } from "./discoverer.ts";
import { httpDiscoverer } from "./http.ts";
import { jdbcDiscoverer } from "./jdbc/index.ts";

export const DISCOVERERS = createRegistry<TableDiscovererFactory>("discoverer", [
  jdbcDiscoverer,
  httpDiscoverer,
]);
