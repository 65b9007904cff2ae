/** The first rows of a file as text, for a person to check before it is imported. */
import { formatValue } from "../core/convert.ts";
import { type ColumnSchema, cellAt, type Tablet } from "../core/tablet.ts";

export type PreviewTarget =
  | { readonly model: "tree"; readonly device: string }
  | { readonly model: "table"; readonly database: string; readonly table: string };

export interface PreviewPart {
  readonly target: PreviewTarget;
  readonly columns: ColumnSchema[];
  /** The time as an integer, and then a cell for each column. */
  readonly rows: (string | null)[][];
}

export interface Preview {
  readonly format: string;
  /** One for each of the first devices or tables. */
  readonly parts: readonly PreviewPart[];
  readonly moreParts: number;
  readonly warnings: readonly string[];
}

const SHOWN = { parts: 3, rows: 8, columns: 50, characters: 200 };

function targetOf(tablet: Tablet): PreviewTarget {
  return tablet.model === "tree"
    ? { model: "tree", device: tablet.device }
    : { model: "table", database: tablet.database, table: tablet.table };
}

function partOf(tablets: readonly Tablet[]): PreviewPart {
  const shown = tablets.slice(0, SHOWN.rows);
  const byName = new Map(shown.flatMap((it) => it.columns).map((it) => [it.name, it]));
  const columns = Array.from(byName.values(), ({ name, type, category }) => ({
    name,
    type,
    category,
  })).slice(0, SHOWN.columns);
  const rows = shown.flatMap((tablet) =>
    Array.from(tablet.timestamps.subarray(0, SHOWN.rows), (time, row) => [
      String(time),
      ...columns.map(({ name }) => {
        const column = tablet.columns.find((it) => it.name === name);
        const value = column ? cellAt(column, row) : null;
        if (!column || value === null) return null;
        const text = formatValue(column.type, value);
        return text.length > SHOWN.characters ? `${text.slice(0, SHOWN.characters)}…` : text;
      }),
    ]),
  );
  return { target: targetOf(tablets[0]), columns, rows: rows.slice(0, SHOWN.rows) };
}

export function previewOf(
  format: string,
  tablets: readonly Tablet[],
  warnings: readonly string[] = [],
): Preview {
  const groups = new Map<string, Tablet[]>();
  for (const tablet of tablets) {
    const key = JSON.stringify(targetOf(tablet));
    const group = groups.get(key) ?? [];
    groups.set(key, group);
    group.push(tablet);
  }
  const parts = [...groups.values()].slice(0, SHOWN.parts).map(partOf);
  return { format, parts, moreParts: groups.size - parts.length, warnings };
}
