import type { Duplex } from "node:stream";
import type { DiscoveryLimits } from "../../../core/discovery/config.ts";

export type SqlDialect = "sqlite" | "postgresql" | "mysql";

/** One checked SELECT. A `subscribeId` goes with a text that ends where its value belongs. */
export interface ListQuery {
  readonly text: string;
  readonly subscribeId: string | null;
}

export interface Connection {
  /** The first column, of at most one row more than `limits` allow. Changes nothing. */
  firstColumn(query: ListQuery, limits: DiscoveryLimits): Promise<unknown[]>;
  /** Never fails and never waits, even in the middle of a query. */
  close(): void;
}

export interface Backend {
  readonly dialect: SqlDialect;
  connect(limits: DiscoveryLimits): Promise<Connection>;
}

export interface Server {
  readonly host: string;
  readonly port: number;
  readonly database: string | undefined;
  readonly user: string;
  readonly password: string;
  readonly tls: boolean;
  readonly throughHyperdrive: boolean;
  /** Stands in for the driver's own socket. */
  readonly socket: (() => Duplex) | undefined;
}

/** The query as a table, where no dialect allows a write. The line break ends a trailing comment. */
export function subquery(query: ListQuery, parameter: string): string {
  return `(${query.text}${query.subscribeId === null ? "" : parameter}\n)`;
}
