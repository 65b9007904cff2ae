/** The results of one connection that have pages left. None outlives its use for long. */
import QuickLRU from "quick-lru";
import { fail } from "../../../core/errors.ts";
import { GATEWAY_QUERIES_MAX, OPEN_QUERIES_MAX } from "../../../core/limits.ts";
import type { Connection } from "./connection.ts";
import type { OpenResult } from "./results.ts";

const NO_QUERY_MEMORY = 719;

interface OpenQuery {
  readonly result: OpenResult;
  readonly statementId: bigint;
}

export class OpenQueries {
  readonly #connection: Connection;
  /** The one that was read longest ago comes first. */
  readonly #queries = new Map<bigint, OpenQuery & { forget(): void }>();
  readonly #ended = new QuickLRU<bigint, true>({ maxSize: OPEN_QUERIES_MAX });

  constructor(connection: Connection) {
    this.#connection = connection;
  }

  keep(id: bigint, query: OpenQuery): void {
    if (query.result.end) {
      this.#ended.set(id, true);
      return;
    }
    const { ended, patience } = this.#connection;
    const close = (): void => this.close(id);
    const idle = setTimeout(close, patience.queryIdleMs).unref();
    ended.addEventListener("abort", close);
    const forget = (): void => {
      clearTimeout(idle);
      ended.removeEventListener("abort", close);
      this.#queries.delete(id);
      this.#connection.openQueries = this.#queries.size;
    };
    this.#queries.set(id, { ...query, forget });
    this.#connection.openQueries = this.#queries.size;
  }

  /** Programs often drop a result without closing it, so one too many displaces the connection's oldest. */
  admit(id: bigint, query: OpenQuery): void {
    if (!query.result.end) {
      if (this.#queries.size >= OPEN_QUERIES_MAX) this.close([...this.#queries.keys()][0]);
      let open = 0;
      for (const { openQueries } of this.#connection.others) open += openQueries;
      if (open >= GATEWAY_QUERIES_MAX) {
        query.result.close();
        fail(
          "OVERLOADED",
          `The gateway has ${GATEWAY_QUERIES_MAX} results with pages left, and takes no more. Close those that are not read, and try again.`,
          { iotdbCode: NO_QUERY_MEMORY },
        );
      }
    }
    this.keep(id, query);
  }

  /** Whether all its rows have been sent, as far as is remembered. */
  hasEnded(id: bigint): boolean {
    return this.#ended.has(id);
  }

  /** The caller reads from it, and then keeps it again. */
  take(id: bigint): OpenQuery {
    const query =
      this.#queries.get(id) ??
      fail(
        "QUERY_CANCELLED",
        `The query is no longer open. A result is given up when it is not read for ${this.#connection.patience.queryIdleMs / 1000} s, ` +
          `when ${OPEN_QUERIES_MAX} newer ones are open, and when its connection breaks. Run it again.`,
      );
    query.forget();
    return query;
  }

  close(id: bigint): void {
    if (this.#queries.has(id)) this.take(id).result.close();
  }

  closeStatement(statementId: bigint): void {
    for (const [id, query] of this.#queries) if (query.statementId === statementId) this.close(id);
  }
}
