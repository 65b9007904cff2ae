import type { Schemas } from "./apply.ts";
import type { Change } from "./schema.ts";

/** The changes that build `schemas` from nothing, in an order that can be applied. */
export function snapshotSchemas({ databases, ttlRules }: Schemas): Change[] {
  return [
    ...databases.flatMap(({ model, name: database, regionCount, ttlMs, tables }): Change[] => [
      {
        kind: "create-database",
        model,
        database,
        options: { regionCount, ...(ttlMs !== null && { ttlMs }) },
      },
      ...tables.map((schema): Change => ({ kind: "create-table", database, schema })),
    ]),
    ...ttlRules.map((rule): Change => ({ kind: "set-ttl", ...rule })),
  ];
}
