import { ROOT } from "../../core/auth/grants.ts";
import type { DeviceSchema, SeriesSchema } from "../../core/catalog/schema.ts";
import { HeadraceError } from "../../core/errors.ts";
import type { Expression } from "../../core/statement.ts";
import { parseTreeExpression } from "../../formats/sql/index.ts";
import type { Catalog } from "../../query/context.ts";
import { viewSources } from "../../query/tree/query.ts";
import { pathsIn } from "../../query/tree/series.ts";
import type { FoundDevice } from "../regions.ts";
import { queryContext } from "./query-context.ts";
import type { Session } from "./session.ts";

/**
 * Gives each view the type that it has now, since a source may have been given another. One whose
 * sources are gone, or no longer suit it, keeps the type that it was made with.
 */
export async function withViewTypes(
  session: Session,
  devices: FoundDevice[],
): Promise<FoundDevice[]> {
  const views = devices.flatMap(({ series }) => series.filter(({ view }) => view));
  if (views.length === 0) return devices;
  const context = await queryContext({ ...session, principal: ROOT });
  const { precision, zone } = context;
  const retyped = new Map<SeriesSchema, SeriesSchema>();
  try {
    const definitions = views.map(
      ({ view }): Expression => parseTreeExpression(view as string, { precision, zone, now: 0n }),
    );
    // One look-up serves all of them.
    const sources = new Map<string, DeviceSchema>(
      (await context.series([...new Set(definitions.flatMap(pathsIn))])).flatMap((it) =>
        it.series.map((one) => [`${it.device}.${one.name}`, { ...it, series: [one] }] as const),
      ),
    );
    const series: Catalog["series"] = async (paths) =>
      paths.flatMap((path) => sources.get(path) ?? []);
    for (const [at, view] of views.entries()) {
      const [now] = await viewSources(definitions[at], [], { ...context, series }).catch(
        (error) => {
          if (error instanceof HeadraceError) return [];
          throw error;
        },
      );
      if (now) retyped.set(view, { ...view, type: now.type });
    }
  } finally {
    context.end();
  }
  return devices.map((it) => ({ ...it, series: it.series.map((one) => retyped.get(one) ?? one) }));
}
