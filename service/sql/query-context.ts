import { readScope, requireTable as requirePrivilege } from "../../core/auth/checks.ts";
import { INFORMATION_SCHEMA, requireDatabase, requireTable } from "../../core/catalog/lookup.ts";
import { expiryOf } from "../../core/catalog/ttl.ts";
import { fail } from "../../core/errors.ts";
import { QUERY_SERIES_MAX, UNREAD_MS_MAX } from "../../core/limits.ts";
import { scopeCovers } from "../../core/pattern/scope.ts";
import { isolateMemory } from "../../platform/budget.ts";
import type { QueryContext } from "../../query/context.ts";
import { schemaCatalog } from "../../rpc/catalog.ts";
import { type FoundDevice, keepSeries } from "../regions.ts";
import { type SeriesSearch, seriesPages } from "../series-pages.ts";
import { QueryGovernor } from "./governor.ts";
import { informationTable } from "./information-schema.ts";
import { QueryMemory } from "./query-memory.ts";
import { RegionReader } from "./reader.ts";
import { clockOf, type Session } from "./session.ts";

export interface RunningQuery extends QueryContext {
  readonly governor: QueryGovernor;
  readonly memory: QueryMemory;
  readonly reader: RegionReader;
  /** As `series`, some devices at a time. */
  seriesPages(patterns: readonly string[]): AsyncGenerator<FoundDevice[]>;
  /** Gives back the isolate's memory. Due however the query ends, once it has read anything. */
  end(): void;
}

/** About what a tree query holds for each series that it names, and for each of their devices. */
const SERIES_BYTES = 150;
const DEVICE_BYTES = 250;
const UNREAD_LOOK_MS = 1000;

/** Ends the query with its items, or sooner if they are left unread while others need its memory. */
export async function* endingWith<T>(
  items: AsyncIterable<T>,
  query: RunningQuery,
): AsyncGenerator<T, void> {
  const iterator = items[Symbol.asyncIterator]();
  let timer: ReturnType<typeof setTimeout> | undefined;
  let ending: Promise<unknown> | undefined;
  const end = (): Promise<unknown> =>
    (ending ??= Promise.resolve(iterator.return?.()).finally(query.end));
  const look = (): void => {
    if (isolateMemory.isShort) end().catch(() => {});
    else timer = setTimeout(look, UNREAD_LOOK_MS);
  };
  try {
    for (let next = await iterator.next(); !next.done; next = await iterator.next()) {
      if (query.memory.bytes > 0) timer = setTimeout(look, UNREAD_MS_MAX);
      yield next.value;
      clearTimeout(timer);
      if (ending) {
        fail(
          "OVERLOADED",
          `The result was left unread for ${UNREAD_MS_MAX / 1000} s while others needed its memory. Run it again, and read it without pausing.`,
        );
      }
    }
  } finally {
    clearTimeout(timer);
    await end();
  }
}

/** A query reaches series and tables only through this, so its privileges hold wherever it names one. */
export async function queryContext(session: Session): Promise<RunningQuery> {
  const { env, principal, replica } = session;
  const clock = clockOf(session);
  const scope = readScope(principal);
  const all = await schemaCatalog(env).databases();
  const isShadowed = all.some(({ name }) => name === INFORMATION_SCHEMA);
  const databases = all.filter(({ model, name }) => scope.mayTouch(model, name));
  const reader = new RegionReader(env, databases, replica);
  const memory = new QueryMemory(reader.reads);
  async function* readable(
    patterns: readonly string[],
    search: SeriesSearch = {},
  ): AsyncGenerator<FoundDevice[]> {
    const all = seriesPages(env, databases, patterns, { ...search, replica, byAlias: true });
    for await (const found of all)
      yield keepSeries(found, ({ name }, { device }) => scope.hasSeries(device, name));
  }
  async function listed(
    patterns: readonly string[],
    search: SeriesSearch = {},
  ): Promise<FoundDevice[]> {
    const { limit = Number.POSITIVE_INFINITY } = search;
    const devices: FoundDevice[] = [];
    let total = 0;
    for await (const page of readable(patterns, search)) {
      const found = page.slice(0, limit - devices.length);
      const count = found.reduce((sum, { series }) => sum + series.length, 0);
      total += count;
      if (total > QUERY_SERIES_MAX) {
        fail(
          "TOO_LARGE",
          `That is ${total} series or more, and a query takes at most ${QUERY_SERIES_MAX}. Narrow its paths.`,
        );
      }
      await memory.holdList(
        count * SERIES_BYTES + found.length * DEVICE_BYTES,
        "The list of series",
      );
      for (const device of found) devices.push(device);
      if (devices.length === limit) break;
    }
    return devices;
  }
  return {
    ...clock,
    user: principal.name,
    governor: new QueryGovernor(memory, session.timeoutMs, session.signal),
    memory,
    reader,
    end() {
      memory.end();
      reader.close();
    },
    series: listed,
    seriesPages: readable,
    async firstSeries(patterns, count, order) {
      // To a user who sees only some of their series, devices of one shape may differ.
      if (order === "shape" && !patterns.every((pattern) => scopeCovers(scope, pattern)))
        return { devices: [], isAll: false };
      const devices = await listed(patterns, { order, limit: count + 1 });
      return { devices: devices.slice(0, count), isAll: devices.length <= count };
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
