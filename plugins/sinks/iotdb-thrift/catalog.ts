import { quoted } from "../../../core/errors.ts";
import { nodeOf, splitPath, textOf } from "../../../core/path.ts";
import { DATA_TYPES, type DataType } from "../../../core/tablet.ts";
import { quoteName } from "../../../formats/sql/print.ts";
import type { Answer } from "../../../formats/thrift/calls.ts";
import { CODE, expectSuccess } from "./status.ts";

/** The receiver's types, by column or measurement. One that Headrace lacks is null. */
export type Types = ReadonlyMap<string, DataType | null>;

/** Up to here one listing serves many devices. Its reply stays within a few MiB. */
const LISTED_SERIES_MAX = 20_000;
const REMEMBERED_MAX = 1000;
const ABSENT: readonly number[] = [CODE.noDatabase, CODE.noPath, CODE.noTable];

/** Every node in backticks, which IoTDB takes off again where they are needless. */
export function quotePath(nodes: readonly string[]): string {
  return ["root", ...nodes.slice(1).map((node) => quoteName(textOf(node), "tree"))].join(".");
}

/** Whether the receiver has each of the columns with the same type, or not at all. */
export function agrees(
  columns: readonly { name: string; type: DataType }[],
  types: Types | undefined,
): boolean {
  return columns.every(({ name, type }) => !types?.has(name) || types.get(name) === type);
}

function commonPrefix(devices: readonly string[]): string[] {
  return devices.map(splitPath).reduce((prefix, nodes) => {
    const differs = prefix.findIndex((node, at) => node !== nodes[at]);
    return differs < 0 ? prefix : prefix.slice(0, differs);
  });
}

/** Asks a receiver for its schema. It shows only what the sink's user may see. */
export class RemoteCatalog {
  /** What earlier requests learned, which may since have changed. By `targetOf`. */
  readonly #remembered = new Map<string, Types>();
  readonly #execute: (sql: string) => Promise<Answer>;

  constructor(execute: (sql: string) => Promise<Answer>) {
    this.#execute = execute;
  }

  recall(target: string): Types | undefined {
    return this.#remembered.get(target);
  }

  remember(target: string, types: Types): void {
    if (this.#remembered.size >= REMEMBERED_MAX) this.forget();
    this.#remembered.set(target, types);
  }

  forget(): void {
    this.#remembered.clear();
  }

  /** Empty when there is no such table, since any table has its time column. */
  async table(database: string, table: string): Promise<Types> {
    const sql = `DESCRIBE ${quoteName(database)}.${quoteName(table)}`;
    return new Map(await this.#list(sql, "ColumnName"));
  }

  /** Has an entry for each of `devices`. */
  async devices(devices: readonly string[]): Promise<Map<string, Types>> {
    const found = new Map(devices.map((device) => [device, new Map<string, DataType | null>()]));
    const learn = async (pattern: string): Promise<boolean> => {
      const sql = `SHOW TIMESERIES ${pattern} LIMIT ${LISTED_SERIES_MAX}`;
      const listed = await this.#list(sql, "Timeseries");
      for (const [path, type] of listed) {
        const [root, ...nodes] = splitPath(path);
        const canonical = nodes.map((node) => nodeOf(textOf(node)));
        const name = canonical.pop() ?? "";
        found.get([root, ...canonical].join("."))?.set(name, type);
      }
      return listed.length < LISTED_SERIES_MAX;
    };
    if (found.size > 1 && (await learn(`${quotePath(commonPrefix(devices))}.**`))) return found;
    for (const device of found.keys()) await learn(`${quotePath(splitPath(device))}.*`);
    return found;
  }

  async #list(sql: string, nameColumn: string): Promise<[string, DataType | null][]> {
    const { status, texts } = await this.#execute(sql);
    expectSuccess(status, quoted(sql), ({ code }) => ABSENT.includes(code));
    const types = texts("DataType");
    return texts(nameColumn).map((name, row) => [
      name,
      DATA_TYPES.find((type) => type === types[row]) ?? null,
    ]);
  }
}
