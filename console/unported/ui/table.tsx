import type { JSX, ReactNode } from "react";
import { useState } from "react";
import { Empty } from "./layout.tsx";

/** A result may have a million rows, and a page cannot. */
const PAGE_ROWS = 200;

export type Column<Row> = readonly [
  title: string,
  cell: (row: Row) => ReactNode,
  style?: "number" | "code" | "actions",
];

interface TableProps<Row> {
  label: string;
  columns: readonly Column<Row>[];
  rows: readonly Row[];
  empty: string;
  /** Keeps its columns on a phone too, and scrolls. */
  isGrid?: boolean;
  /** Needed where rows come and go while one holds an open dialog. */
  keyOf?: (row: Row) => string;
}

export function Table<Row>(props: TableProps<Row>): JSX.Element {
  const { label, columns, rows, empty, isGrid, keyOf } = props;
  const [limit, setLimit] = useState(PAGE_ROWS);
  if (rows.length === 0) return <Empty>{empty}</Empty>;
  return (
    // biome-ignore lint/a11y/noNoninteractiveTabindex: a keyboard must be able to scroll it.
    <section className="scroll" aria-label={label} tabIndex={0}>
      <table className={isGrid || columns.length < 3 ? "" : "stacks"}>
        <thead>
          <tr>
            {columns.map(([title, , style], at) => (
              <th key={at} scope="col" className={style}>
                {title}
              </th>
            ))}
          </tr>
        </thead>
        <tbody>
          {rows.slice(0, limit).map((row, place) => (
            <tr key={keyOf?.(row) ?? place}>
              {columns.map(([title, cell, style], at) => (
                <td key={at} className={style} data-title={title}>
                  {cell(row)}
                </td>
              ))}
            </tr>
          ))}
        </tbody>
      </table>
      {rows.length > limit && (
        <button type="button" className="more" onClick={() => setLimit(limit + 5 * PAGE_ROWS)}>
          Show more ({limit} of {rows.length})
        </button>
      )}
    </section>
  );
}
