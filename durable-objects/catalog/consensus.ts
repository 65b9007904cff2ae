import type { Database } from "../../core/catalog/schema.ts";
import { consensusReader } from "../../core/pipe/consensus.ts";
import type { Reader } from "../../core/reader.ts";
import type { Bindings } from "./bindings.ts";

/**
 * A replica's pipe is made with its database, and goes when a dropped one's regions have drained.
 * Gives the readers that came or went.
 */
export function keepConsensusPipes(
  bindings: Bindings,
  before: readonly Database[],
  after: readonly Database[],
): Reader[] {
  const made = after
    .filter(({ id, replicas }) => replicas.length > 0 && !isAmong(before, id))
    .flatMap((database) =>
      database.replicas.map((location) => consensusReader(crypto.randomUUID(), database, location)),
    );
  for (const reader of made) bindings.putReader(reader, []);
  const drained = bindings.readers().flatMap(({ reader, regions }) => {
    const replica = reader.kind === "pipe" ? reader.replica : undefined;
    return replica && regions.length === 0 && !isAmong(after, replica.databaseId) ? reader : [];
  });
  for (const { id } of drained) bindings.removeReader(id);
  return [...made, ...drained];
}

function isAmong(databases: readonly Database[], id: number): boolean {
  return databases.some((database) => database.id === id);
}
