/** A message or a parked event, as the rows that a person reads. */
import { stringifyJson } from "../../formats/json/stringify.ts";

const VALUES_CHARACTERS_MAX = 500;

export interface Message {
  readonly id: string;
  readonly tablets?: readonly {
    readonly device?: string;
    readonly database?: string;
    readonly table?: string;
    readonly timestamps: readonly (number | bigint)[];
    readonly columns: readonly { readonly name: string; readonly values: readonly unknown[] }[];
  }[];
  readonly delete?: unknown;
  readonly file?: { readonly name: string };
  readonly sql?: string;
  readonly reason?: string;
}

export interface Row {
  /** Null for what is no insert. */
  readonly time: bigint | null;
  readonly target: string;
  readonly values: string;
}

export function rowsOf(message: Message): Row[] {
  if (message.sql) return [{ time: null, target: "change", values: message.sql }];
  if (message.file) return [{ time: null, target: "file", values: message.file.name }];
  if (message.delete)
    return [{ time: null, target: "deletion", values: stringifyJson(message.delete) }];
  return (message.tablets ?? []).flatMap(({ device, database, table, timestamps, columns }) =>
    timestamps.map((time, at) => ({
      time: BigInt(time),
      target: device ?? `${database}.${table}`,
      values: columns
        .flatMap(({ name, values }) => (values[at] === null ? [] : `${name}=${values[at]}`))
        .join("  "),
    })),
  );
}

export function shortened(values: string): string {
  return values.length > VALUES_CHARACTERS_MAX
    ? `${values.slice(0, VALUES_CHARACTERS_MAX)}…`
    : values;
}
