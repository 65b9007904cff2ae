/** Live writes as a pipe sends them: insert nodes and raw tablets. */
import { fail, quoted } from "../../../core/errors.ts";
import {
  type Category,
  type Column,
  type ColumnSchema,
  columnOf,
  isTextOrBlob,
  type Tablet,
  type Target,
  type Value,
} from "../../../core/tablet.ts";
import { categoryOf } from "../../tsfile/codes.ts";
import type { PipeRequest } from "../pipe-requests.ts";
import { nullsOf, readSlots, readTypedValue, readValue } from "../values.ts";
import { TYPE } from "./envelope.ts";
import { PipeReader, unsupported } from "./reader.ts";

const NODE = {
  tablet: 13,
  row: 14,
  rows: 15,
  deviceRows: 16,
  tablets: 17,
  tableTablet: 2000,
  tableRow: 2001,
  tableRows: 2002,
};
/** Plans number these otherwise than tablets and files do. */
export const PLAN_CATEGORIES = ["TAG", "ATTRIBUTE", "TIME", "FIELD"] as const;
/** Rows that share few columns are joined only until their tablet has this many slots to spare. */
const SPARE_SLOTS_MAX = 4096;

/** A column as it is sent, which may be the time once more. */
type Sent<T extends ColumnSchema> = Omit<T, "category"> & { category: Category | "TIME" };
type Cell = ColumnSchema & { readonly value: Value };

/** An insert before the database that follows it is known. */
type Insert = { readonly name: string; readonly aligned: boolean } & (
  | { readonly timestamps: BigInt64Array; readonly columns: readonly Sent<Column>[] }
  | { readonly time: bigint; readonly cells: readonly Sent<Cell>[] }
);

export interface Inserts {
  /** Of each device, in the order in which they were written. Their names are not checked yet. */
  readonly tablets: readonly Tablet[];
  /** The sender's tree-model databases that they lie in. */
  readonly databases: readonly string[];
  /** A node is a write as it was made, while a raw tablet may have been read from a file. */
  readonly hasNodes: boolean;
}

function readTimes(from: PipeReader, rows: number): BigInt64Array {
  return readSlots(from, "INT64", rows) as BigInt64Array;
}

/** In a raw tablet, `isBoxed`, each text and blob has a byte before it that tells it from null. */
function readCells(
  from: PipeReader,
  schema: Pick<ColumnSchema, "name" | "type">,
  rows: number,
  nulls: Uint8Array | null,
  isBoxed: boolean,
): Pick<Column, "values" | "nulls"> {
  const { type } = schema;
  if (!isTextOrBlob(type)) return { values: readSlots(from, type, rows), nulls };
  const cells = Array.from({ length: from.count(rows) }, (_, row) => {
    if (isBoxed && !from.flag()) return null;
    if (!nulls?.[row]) return readValue(from, type);
    from.binary();
    return null;
  });
  return columnOf({ ...schema, category: "FIELD" }, cells);
}

function readNames(from: PipeReader): string[] {
  const count = from.count();
  const hasSchemas = from.flag();
  return from.list(count, () => (hasSchemas ? from.measurement().name : from.text()));
}

function readCategory(from: PipeReader, isTable: boolean): Category | "TIME" {
  if (!isTable) return "FIELD";
  return PLAN_CATEGORIES[from.u8()] ?? from.refuse("holds an unknown kind of column");
}

function readTabletNode(from: PipeReader, isTable: boolean): Insert {
  const name = from.text();
  const schemas = readNames(from).map((name) => ({ name, type: from.type() }));
  const timestamps = readTimes(from, from.count());
  const rows = timestamps.length;
  const hasBitmaps = from.flag();
  const nulls = schemas.map(() =>
    hasBitmaps && from.flag() ? nullsOf(from.bytes((rows >> 3) + 1), rows) : null,
  );
  const cells = schemas.map((schema, at) => readCells(from, schema, rows, nulls[at], false));
  const aligned = from.flag();
  const columns = schemas.map((schema, at) => ({
    ...schema,
    ...cells[at],
    category: readCategory(from, isTable),
  }));
  return { name, aligned, timestamps, columns };
}

function readRowNode(from: PipeReader, isTable: boolean, device?: string): Insert {
  const time = from.i64();
  const name = device ?? from.text();
  const names = readNames(from);
  const values = names.map(() => readTypedValue(from));
  // Whether types are still to be inferred.
  from.flag();
  const aligned = from.flag();
  const cells = names.flatMap((name, at) => {
    const category = readCategory(from, isTable);
    const cell = values[at];
    if (!cell) return [];
    return {
      name,
      category,
      type: cell.type === "untyped" ? "TEXT" : cell.type,
      value: cell.value,
    };
  });
  return { name, aligned, time, cells };
}

interface Node {
  readonly isTable: boolean;
  readonly inserts: readonly Insert[];
}

function readNode(from: PipeReader): Node {
  const kind = from.i16();
  const isTable = kind >= NODE.tableTablet;
  const several = (one: () => Insert): Insert[] => {
    const inserts = from.items(one);
    from.take(4 * inserts.length);
    return inserts;
  };
  const read = (): Insert[] => {
    switch (kind) {
      case NODE.tablet:
      case NODE.tableTablet:
        return [readTabletNode(from, isTable)];
      case NODE.row:
      case NODE.tableRow:
        return [readRowNode(from, isTable)];
      case NODE.rows:
      case NODE.tableRows:
        return several(() => readRowNode(from, isTable));
      case NODE.tablets:
        return several(() => readTabletNode(from, isTable));
      case NODE.deviceRows: {
        const device = from.text();
        return several(() => readRowNode(from, isTable, device));
      }
      default:
        return unsupported(`a write of kind ${kind}`, "Give its sink 'format'='tsfile'");
    }
  };
  const inserts = read();
  from.endOfNode();
  return { isTable, inserts };
}

/** The reverse of `serializeTablet`, up to the database. */
function readRawTablet(from: PipeReader): Insert {
  const present = (): boolean => from.flag() || from.refuse("holds an unfinished tablet");
  const name = from.text();
  const rows = from.count();
  present();
  const schemas = from.items(() => {
    present();
    const { name, type } = from.measurement();
    return { name, type, category: categoryOf(from.u8()) };
  });
  present();
  const timestamps = readTimes(from, rows);
  const hasBitmaps = from.flag();
  const bitmaps = schemas.map(() => {
    if (!hasBitmaps || !from.flag()) return null;
    from.i32();
    return from.binary();
  });
  present();
  const columns = schemas.flatMap((schema, at) => {
    if (!from.flag()) return [];
    const nulls = bitmaps[at] && nullsOf(bitmaps[at], from.count(rows));
    return { ...readCells(from, schema, rows, nulls, true), ...schema };
  });
  return { name, aligned: from.flag(), timestamps, columns };
}

function withoutTime<T extends ColumnSchema>(columns: readonly Sent<T>[]): T[] {
  return columns.filter(({ category }) => category !== "TIME") as T[];
}

/** Single rows of one device or table, on their way to being a tablet. */
class RowGroup {
  readonly #target: Target;
  readonly #times: bigint[] = [];
  readonly #columns = new Map<string, { schema: ColumnSchema; cells: Value[] }>();
  #values = 0;

  constructor(target: Target) {
    this.#target = target;
  }

  takes(cells: readonly Cell[]): boolean {
    const slots = this.#times.length * (this.#columns.size + cells.length);
    return (
      slots <= 4 * this.#values + SPARE_SLOTS_MAX &&
      cells.every(({ name, type }) => (this.#columns.get(name)?.schema.type ?? type) === type)
    );
  }

  add(time: bigint, cells: readonly Cell[]): void {
    for (const cell of cells) {
      const column = this.#columns.get(cell.name) ?? { schema: cell, cells: [] };
      this.#columns.set(cell.name, column);
      column.cells[this.#times.length] = cell.value;
    }
    this.#values += cells.length;
    this.#times.push(time);
  }

  get tablet(): Tablet {
    const columns = Array.from(this.#columns.values(), ({ schema, cells }) =>
      columnOf(
        schema,
        this.#times.map((_, row) => cells[row] ?? null),
      ),
    );
    return { ...this.#target, timestamps: BigInt64Array.from(this.#times), columns };
  }
}

class Batch {
  readonly #parts: (Tablet | RowGroup)[] = [];
  readonly #open = new Map<string, RowGroup>();
  readonly #databases = new Set<string>();

  /** A raw tablet does not say its model. Only a tree-model database starts with `root.`. */
  add(
    inserts: readonly Insert[],
    database: string | null,
    isTable = database !== null && !database.startsWith("root."),
  ): void {
    if (!isTable && database?.startsWith("root.")) this.#databases.add(database);
    for (const insert of inserts) {
      const { name, aligned } = insert;
      if (isTable && database === null)
        fail("INVALID_REQUEST", `The pipe names no database for the table ${quoted(name)}.`);
      const target: Target =
        isTable && database !== null
          ? { model: "table", database, table: name }
          : { model: "tree", device: name, aligned };
      const key = isTable ? `${database} ${name}` : name;
      if ("columns" in insert) {
        this.#open.delete(key);
        const columns = withoutTime(insert.columns);
        this.#parts.push({ ...target, timestamps: insert.timestamps, columns });
      } else this.#addRow(key, target, insert.time, withoutTime(insert.cells));
    }
  }

  #addRow(key: string, target: Target, time: bigint, cells: readonly Cell[]): void {
    let group = this.#open.get(key);
    if (!group?.takes(cells)) {
      group = new RowGroup(target);
      this.#open.set(key, group);
      this.#parts.push(group);
    }
    group.add(time, cells);
  }

  get inserts(): Omit<Inserts, "hasNodes"> {
    const tablets = this.#parts.map((part) => (part instanceof RowGroup ? part.tablet : part));
    return { tablets, databases: [...this.#databases] };
  }
}

const WITH_DATABASES: readonly number[] = [TYPE.nodeV2, TYPE.tabletV2, TYPE.loggedV2, TYPE.batchV2];
export const INSERT_TYPES: readonly number[] = [
  ...WITH_DATABASES,
  TYPE.node,
  TYPE.tablet,
  TYPE.logged,
  TYPE.batch,
];

/** `type` is one of `INSERT_TYPES`. Blobs share the body. */
export function readInserts({ type, body }: PipeRequest): Inserts {
  const from = new PipeReader(body, "the write");
  const batch = new Batch();
  const database = (): string | null => (WITH_DATABASES.includes(type) ? from.textOrNull() : null);
  let hasNodes = false;
  const add = ({ inserts, isTable }: Node): void => {
    hasNodes = true;
    batch.add(inserts, database(), isTable);
  };
  const node = (): void => add(readNode(from));
  const logged = (): never =>
    unsupported("a write as IoTDB logs it", "Give its sink 'format'='tsfile'");
  const tablet = (): void => batch.add([readRawTablet(from)], database());
  if (type === TYPE.batch || type === TYPE.batchV2) {
    for (const read of [logged, node, tablet]) from.items(read);
  } else if (type === TYPE.node || type === TYPE.nodeV2) node();
  else if (type === TYPE.tablet || type === TYPE.tabletV2) tablet();
  else logged();
  from.end();
  return { ...batch.inserts, hasNodes };
}
