/** Raises the count of a database's regions amid a run, as an operator would. */
import type { Json, Reply } from "../support/client.ts";
import type { Model } from "./history.ts";

/** Runs a statement until it is answered, with 2xx or one of `alsoFine`. */
export type Sql = (statement: string, alsoFine?: number[]) => Promise<Reply>;

function rowsOf({ columns = [], rows = [] }: Json): Json[] {
  return rows.map((row: Json[]) =>
    Object.fromEntries(columns.map((it: Json, at: number) => [it.name, row[at]])),
  );
}

async function detailsOf(sql: Sql, database: string): Promise<Json | undefined> {
  return rowsOf((await sql("SHOW DATABASES DETAILS")).body).find((it) => it.Database === database);
}

export async function isGrowing(sql: Sql, database: string): Promise<boolean> {
  return Boolean((await detailsOf(sql, database))?.Growth);
}

/** Gives whether a growth has begun. None does while one is under way, or the database is absent. */
export async function grow(sql: Sql, database: string, by: number): Promise<boolean> {
  const known = await detailsOf(sql, database);
  if (!known || known.Growth !== null) return false;
  const count = known.DataRegionGroupNum + by;
  // It may have been dropped and made again meanwhile, with more regions or with a growth of its own.
  const { status } = await sql(
    `ALTER DATABASE ${database} SET PROPERTIES DATA_REGION_GROUP_NUM=${count}`,
    [400, 404, 409],
  );
  return status < 300;
}

export async function unfinishedGrowths(
  sql: (model: Model, statement: string) => Promise<Json>,
): Promise<string[]> {
  const listings = await Promise.all(
    (["tree", "table"] as const).map((it) => sql(it, "SHOW DATABASES DETAILS")),
  );
  return listings
    .flatMap(rowsOf)
    .flatMap((it) => (it.Growth ? `${it.Database}: ${it.Growth}` : []));
}
