import type { Attributes } from "../../../core/attributes/keys.ts";
import { AttributeReader } from "../../../core/attributes/reader.ts";
import { DISCOVERER_TYPE_KEY, type DiscoveryLimits } from "../../../core/discovery/config.ts";
import { assert, messageOf } from "../../../core/errors.ts";
import type { DiscovererContext, TableDiscoverer, TableDiscovererFactory } from "../discoverer.ts";
import type { Backend, Connection, ListQuery, Server, SqlDialect } from "./backend.ts";
import { checkedSelect, quoteIdentifier } from "./guard.ts";
import { backendOf, JDBC_PREFIX, namesMetadata } from "./url.ts";

const QUERY_KEY = `${JDBC_PREFIX}subscribe-query`;
const TABLE_KEY = `${JDBC_PREFIX}table-name`;
const ID_KEY = `${JDBC_PREFIX}subscribe-id`;
const COLUMN_KEY = `${JDBC_PREFIX}column-name`;
const ID_COLUMN_KEY = `${JDBC_PREFIX}subscribe-id-column`;

/** A custom query wins. Otherwise the rows of one subscribe id are read from a shared table. */
function readQuery(attributes: AttributeReader, dialect: SqlDialect): ListQuery {
  attributes.accept(TABLE_KEY, ID_KEY, COLUMN_KEY, ID_COLUMN_KEY);
  if (attributes.text(QUERY_KEY)?.trim()) {
    const text = attributes.parsed(QUERY_KEY, (sql) => checkedSelect(sql, dialect)) ?? "";
    return { text, subscribeId: null };
  }
  const identifier = (key: string, what: "table" | "column"): string | null =>
    attributes.parsed(key, (name) => quoteIdentifier(name, dialect, what));
  const table =
    identifier(TABLE_KEY, "table") ??
    attributes.refuse(TABLE_KEY, `is required, unless "${QUERY_KEY}" is given`);
  const column = identifier(COLUMN_KEY, "column") ?? "subscribe_table_name";
  const idColumn = identifier(ID_COLUMN_KEY, "column") ?? "subscribe_id";
  return {
    text: `SELECT ${column} FROM ${table} WHERE ${idColumn} = `,
    subscribeId: attributes.required(ID_KEY),
  };
}

/** Whether such a discovery reads the built-in rows of `subscribeId`. A custom query may. */
export function metadataUse(
  attributes: Attributes,
  subscribeId: string,
): "certain" | "possible" | null {
  const reader = new AttributeReader("source", attributes);
  const isJdbc =
    reader.text(DISCOVERER_TYPE_KEY)?.trim().toLowerCase() === jdbcDiscoverer.identifier;
  if (!isJdbc || !namesMetadata(reader)) return null;
  if (reader.text(QUERY_KEY)?.trim()) return "possible";
  const id = reader.text(ID_KEY);
  return id === subscribeId || id?.trim() === subscribeId ? "certain" : null;
}

/** How workerd words its refusal of an address. It says the same of a port where nothing listens. */
const ADDRESS_REFUSED = /cannot connect to the specified address|restrictPeers/i;
const TLS_MISSING = /does not support (SSL|secure conn)/i;

function explained(error: unknown): Error {
  // Node reports a name that has several addresses as several errors, with no message of its own.
  const message = messageOf(error instanceof AggregateError ? error.errors[0] : error);
  if (ADDRESS_REFUSED.test(message)) {
    return new Error(
      `${message}. Either no server listens there, or the address is refused: Cloudflare refuses private addresses, localhost and its own. Reach a private database through Hyperdrive over a Cloudflare Tunnel, with the URL jdbc:hyperdrive:BINDING.`,
    );
  }
  return new Error(
    TLS_MISSING.test(message)
      ? `${message}. To connect without TLS, add sslmode=disable to the URL.`
      : message,
  );
}

export class JdbcDiscoverer implements TableDiscoverer {
  readonly #socket: Server["socket"];
  #opened: { backend: Backend; query: ListQuery; limits: DiscoveryLimits } | null = null;
  /** Kept between rounds, and only ever one whose last query succeeded. */
  #idle: Connection | null = null;

  constructor(socket?: Server["socket"]) {
    this.#socket = socket;
  }

  open(context: DiscovererContext): void {
    const backend = backendOf(context, this.#socket);
    this.#opened = {
      backend,
      query: readQuery(context.attributes, backend.dialect),
      limits: context.limits,
    };
  }

  async discover(signal: AbortSignal): Promise<unknown[]> {
    assert(this.#opened, "a discoverer is opened before it is asked");
    const { backend, query, limits } = this.#opened;
    const ask = async (connection: Connection): Promise<unknown[]> => {
      signal.addEventListener("abort", connection.close);
      try {
        signal.throwIfAborted();
        const rows = await connection.firstColumn(query, limits);
        signal.throwIfAborted();
        this.#idle = connection;
        return rows;
      } catch (error) {
        connection.close();
        throw error;
      } finally {
        signal.removeEventListener("abort", connection.close);
      }
    };
    const kept = this.#idle;
    this.#idle = null;
    // Servers drop idle connections, so a kept one that fails says nothing about the database.
    const rows = await (kept && ask(kept).catch(() => null));
    signal.throwIfAborted();
    try {
      return rows ?? (await ask(await backend.connect(limits)));
    } catch (error) {
      throw explained(error);
    }
  }

  close(): void {
    this.#idle?.close();
    this.#idle = null;
  }
}

/** Follows the names in a table of D1, PostgreSQL, MySQL or MariaDB. */
export const jdbcDiscoverer: TableDiscovererFactory = {
  identifier: "jdbc",
  createDiscoverer: () => new JdbcDiscoverer(),
};
