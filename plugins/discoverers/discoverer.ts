import type { AttributeReader } from "../../core/attributes/reader.ts";
import type { DiscoveryLimits } from "../../core/discovery/config.ts";
import type { Bindings } from "../bindings.ts";
import type { PluginFactory } from "../registry.ts";

export interface DiscovererContext {
  /** The `table.discoverer.*` attributes, with their secrets open. */
  readonly attributes: AttributeReader;
  readonly limits: DiscoveryLimits;
  readonly env: Bindings;
}

/**
 * Says which tables to follow. It is opened once, asked any number of times but never twice at once,
 * and closed. Its caller enforces the limits, checks the names and keeps secrets out of errors.
 */
export interface TableDiscoverer {
  /** Reads and checks the attributes. Connect in `discover`, where an outage can pass. */
  open(context: DiscovererContext): void | Promise<void>;
  /** The names as they are listed. `signal` aborts when time is up. */
  discover(signal: AbortSignal): Promise<readonly unknown[]>;
  close(): void | Promise<void>;
}

/** Its `identifier` is what `table.discoverer.type` gives. */
export interface TableDiscovererFactory extends PluginFactory {
  createDiscoverer(): TableDiscoverer;
}
