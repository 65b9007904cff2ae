import { readScope, requireTable as requirePrivilege } from "../../core/auth/checks.ts";
import { INFORMATION_SCHEMA, requireDatabase, requireTable } from "../../core/catalog/lookup.ts";
import { expiryOf } from "../../core/catalog/ttl.ts";
import type { QueryContext } from "../../query/context.ts";
import { schemaCatalog } from "../../rpc/catalog.ts";
import { findSeries, keepSeries } from "../regions.ts";
import { QueryGovernor } from "./governor.ts";
import { informationTable } from "./information-schema.ts";
import { RegionReader } from "./reader.ts";
import { clockOf, type Session } from "./session.ts";

export interface RunningQuery extends QueryContext {
  readonly governor: QueryGovernor;
  /** Gives back the isolate's memory. Due however the query ends, once it has read anything. */
  end(): void;
}

export async function* endingWith<T>(
  items: AsyncIterable<T>,
  query: RunningQuery,
): AsyncGenerator<T, void> {
  try {
    yield* items;
  } finally {
    query.end();
  }
}

/** A query reaches series and tables only through this, so its privileges hold wherever it names one. */
export async function queryContext(session: Session): Promise<RunningQuery> {
  const { env, principal, replica } = session;
  const governor = new QueryGovernor(session.timeoutMs, session.signal);
  const clock = clockOf(session);
  const scope = readScope(principal);
  const all = await schemaCatalog(env).databases();
  const isShadowed = all.some(({ name }) => name === INFORMATION_SCHEMA);
  const databases = all.filter(({ model, name }) => scope.mayTouch(model, name));
  const reader = new RegionReader(env, databases, replica);
  return {
    ...clock,
    user: principal.name,
    governor,
    reader,
    end() {
      governor.end();
      reader.close();
    },
    async series(patterns) {
      const found = await findSeries(env, databases, patterns, replica, { byAlias: true });
      return keepSeries(found, ({ name }, { device }) => scope.hasSeries(device, name));
    },
    table(database, table) {
      if (database === INFORMATION_SCHEMA && !isShadowed) return informationTable(table, session);
      requirePrivilege(principal, "SELECT", database, table);
      return requireTable(requireDatabase(databases, "table", database), table);
    },
    firstAlive: (database, table) =>
      expiryOf(requireDatabase(databases, "table", database), Date.now(), clock.precision).ofTable(
        table,
      ),
  };
}
