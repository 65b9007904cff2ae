/** Between the checker's points and the service's tablets and query results. */
import type { Client, Json } from "../support/client.ts";
import type { Model, Point } from "./history.ts";

/** Where one writer's series lie: under a tree path, or in a table whose one tag is the device. */
export interface Plot {
  model: Model;
  database: string;
  name: string;
}

export function tabletOf(
  { model, database, name }: Plot,
  device: string,
  timestamps: number[],
  columns: { name: string; type: string; values: unknown[] }[],
): Json {
  if (model === "tree")
    return { model, device: `${database}.${name}.${device}`, timestamps, columns };
  const tag = { name: "id", type: "STRING", category: "TAG", values: timestamps.map(() => device) };
  const fields = columns.map((column) => ({ ...column, category: "FIELD" }));
  return { model, database, table: name, timestamps, columns: [tag, ...fields] };
}

export function pointsOf(tablets: Json[] = []): Point[] {
  return tablets.flatMap(({ model, device, database, table, timestamps, columns }) => {
    const tag = columns.find(({ name }: Json) => name === "id");
    return columns.flatMap((column: Json) =>
      column.values.flatMap((value: number | null, row: number) => {
        if (column === tag || value === null) return [];
        const owner = device ?? `${database}.${table}.${tag.values[row]}`;
        return { model, series: `${owner}.${column.name}`, time: timestamps[row], value };
      }),
    );
  });
}

/** Every point of one database, or of one of its replicas. */
export async function query(
  client: Client,
  model: Model,
  database: string,
  replica?: string,
): Promise<Point[]> {
  const select = async (sql: string, about: object): Promise<Point[]> => {
    const { columns, rows } = await client.ok("POST", "/v1/sql", { dialect: model, sql, replica });
    const [time, ...others] = columns.map(({ name }: Json, at: number) => ({
      name: name.replace(`${database}.`, ""),
      values: rows.map((row: Json[]) => row[at]),
    }));
    return pointsOf([{ model, ...about, timestamps: time?.values, columns: others }]);
  };
  if (model === "tree") return select(`SELECT * FROM ${database}.**`, { device: database });
  const { rows } = await client.table(`SHOW TABLES FROM ${database}`);
  const tables = rows.map(([table]) =>
    select(`SELECT * FROM ${database}.${table}`, { database, table }),
  );
  return (await Promise.all(tables)).flat();
}

export async function everything(client: Client): Promise<Point[]> {
  const found: Point[][] = [];
  for (const model of ["tree", "table"] as const) {
    for (const [database] of (await client[model]("SHOW DATABASES")).rows) {
      if (database !== "information_schema") found.push(await query(client, model, database));
    }
  }
  return found.flat();
}
