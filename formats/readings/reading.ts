/** A reading is a few rows as a device spells them. Its values are text until their types are known. */
import type { Principal } from "../../core/auth/grants.ts";
import type { Clock } from "../../core/local-time.ts";
import type { Literal } from "../../core/statement/select.ts";
import type { Column, ColumnSchema, DataType, Tablet, Target } from "../../core/tablet.ts";
import type { UntypedColumn } from "../../core/write/conform.ts";
import { columnOfLiterals } from "../../core/write/literals.ts";
import type { NamedRows } from "../../core/write/naming.ts";
import { checkTablet } from "../tablet/check.ts";

export interface ReadingColumn extends ColumnSchema {
  /** The writer named no type, and `type` is only what a new series or column gets. */
  readonly isGuessed: boolean;
}

/** Its target is canonical, so that two spellings of one device cannot overtake each other. */
export interface Reading {
  readonly target: Target;
  readonly columns: readonly ReadingColumn[];
  readonly times: readonly bigint[];
  readonly rows: readonly (readonly Literal[])[];
  /** Where the readings of several users are written together. */
  readonly writer?: Principal;
}

export const NULL: Literal = { kind: "null", text: "null" };

const INTEGER = /^[+-]?\d+$/;

/** A number is a DOUBLE, since the next may have a fraction, unless that would round an integer. */
export function guessNumberType(texts: readonly string[]): DataType {
  const isLong = (text: string): boolean =>
    !Number.isSafeInteger(Number(text)) && Math.abs(Number(text)) <= 2 ** 63;
  return texts.every((text) => INTEGER.test(text)) && texts.some(isLong) ? "INT64" : "DOUBLE";
}

export function pointsOfReading({ columns, rows }: Reading): number {
  const isPoint = ({ kind }: Literal, at: number): boolean =>
    kind !== "null" && columns[at].category === "FIELD";
  return rows.reduce((sum, row) => sum + row.filter(isPoint).length, 0);
}

interface Run extends Reading {
  readonly times: bigint[];
  readonly rows: (readonly Literal[])[];
}

function continues({ columns, writer }: Run, next: Reading): boolean {
  const isSame = (column: ReadingColumn, at: number): boolean => {
    const { name, type, category, isGuessed } = columns[at];
    const isAlike = column.type === type && column.isGuessed === isGuessed;
    return isAlike && column.name === name && column.category === category;
  };
  return (
    writer?.id === next.writer?.id &&
    columns.length === next.columns.length &&
    next.columns.every(isSame)
  );
}

function tabletOf({ target, columns: schemas, times, rows, writer }: Run, clock: Clock): Tablet {
  const read = (named: NamedRows, schema: ColumnSchema, at: number): Column => {
    const left = named.givenRows?.map((row) => rows[row]) ?? rows;
    const literals = left.map((row) => row[at]);
    return columnOfLiterals(named, schema, literals, clock);
  };
  // Tags come first, so that a refusal can name its row's device.
  const tags = schemas.map((it, at) => (it.category === "TAG" ? read(target, it, at) : null));
  const named = { ...target, columns: tags.filter((tag) => tag !== null) };
  const columns = schemas.map((schema, at): Column | UntypedColumn => {
    const column = tags[at] ?? read(named, schema, at);
    const readAs: UntypedColumn["readAs"] = (left, actual) => read(left, actual, at);
    return schema.isGuessed ? Object.assign(column, { readAs }) : column;
  });
  const tablet = { ...target, timestamps: BigInt64Array.from(times), columns, writer };
  return checkTablet(tablet);
}

/** Checked tablets. Readings of one device or table that follow each other in one shape share one. */
export function tabletsOfReadings(readings: readonly Reading[], clock: Clock): Tablet[] {
  const runs: Run[] = [];
  const latest = new Map<string, Run>();
  for (const reading of readings) {
    const { target, times, rows } = reading;
    const key = target.model === "tree" ? target.device : `${target.database} ${target.table}`;
    let run = latest.get(key);
    if (!run || !continues(run, reading)) {
      run = { ...reading, times: [], rows: [] };
      runs.push(run);
      latest.set(key, run);
    }
    for (let row = 0; row < times.length; row++) {
      run.times.push(times[row]);
      run.rows.push(rows[row]);
    }
  }
  return runs.map((run) => tabletOf(run, clock));
}
