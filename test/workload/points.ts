/** Between the checker's points and the service's tablets, messages and query results. */
import type { Client, Json } from "../support/client.ts";
import type { Cells, Delivery, Model, Point } from "./history.ts";
import { MODELS, SCRATCH, SHARED, type Writer } from "./plan.ts";

export const DEVICES = ["d0", "d1", "d2", "d3"];

/** Where one writer's series lie: under a tree path, or in a table whose one tag is the device. */
export interface Plot {
  model: Model;
  database: string;
  name: string;
}

export function plotOf(model: Model, name: Writer | "anchor"): Plot {
  return { model, database: (name === "dropping" ? SCRATCH : SHARED)[model], name };
}

export const prefixOf = ({ database, name }: Plot): string => `${database}.${name}.`;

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

/** A message's deletion, in the forms that the writers can cause. */
function cellsOf({ patterns, range, database, table, clauses, column = "" }: Json): Cells[] {
  const within = (prefix: string, { start, end }: Json): Cells[] =>
    DEVICES.map((device) => ({
      prefix: prefix.replace("*", device),
      from: Number(start),
      to: Number(end),
    }));
  return patterns
    ? patterns.flatMap((it: string) => within(it.replace(/\*\*$/, ""), range))
    : clauses.flatMap((it: Json) =>
        within(`${database}.${table}.${it.tags.id ?? "*"}.${column}`, it.range),
      );
}

export function deliveryOf(message: Json): Delivery {
  const { region, firstIndex: first, lastIndex: last, version } = message;
  return {
    span: typeof first === "number" ? { region, first, last, version } : null,
    region,
    version: message.version,
    points: pointsOf(message.tablets),
    deleted: message.delete && cellsOf(message.delete),
  };
}

export function selectOf({ model, database, name }: Plot): string {
  return `SELECT * FROM ${database}.${name}${model === "tree" ? ".**" : ""}`;
}

/** Of the reply to `selectOf`. */
export function pointsIn({ model, database, name }: Plot, { columns, rows }: Json): Point[] {
  const [time, ...others] = columns.map((column: Json, at: number) => ({
    name: column.name.replace(`${database}.`, ""),
    values: rows.map((row: Json[]) => row[at]),
  }));
  const owner = model === "tree" ? { device: database } : { database, table: name };
  return pointsOf([{ model, ...owner, timestamps: time?.values, columns: others }]);
}

/** Every point of one database, or of one of its replicas. */
export async function query(
  client: Client,
  model: Model,
  database: string,
  replica?: string,
): Promise<Point[]> {
  const names =
    model === "tree" ? [["*"]] : (await client.table(`SHOW TABLES FROM ${database}`)).rows;
  const found = names.map(async ([name]) => {
    const plot = { model, database, name };
    const body = { dialect: model, sql: selectOf(plot), replica };
    return pointsIn(plot, await client.ok("POST", "/v1/sql", body));
  });
  return (await Promise.all(found)).flat();
}

export async function everything(client: Client): Promise<Point[]> {
  const found: Point[][] = [];
  for (const model of MODELS) {
    for (const [database] of (await client[model]("SHOW DATABASES")).rows) {
      if (database === "information_schema") continue;
      if (database !== "information_schema") found.push(await query(client, model, database));
    }
  }
  return found.flat();
}
