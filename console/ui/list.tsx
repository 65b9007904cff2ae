/** Every list of the console: filtered, sorted and paged, with all three in the address. */
import type { JSX, ReactNode } from "react";
import { type Params, setParams, useParams } from "../address.ts";
import { compareNames, count } from "../format.ts";
import { Button } from "./button.tsx";
import { Search, Select } from "./forms.tsx";
import { Icon } from "./icon.tsx";
import { Empty } from "./states.tsx";

const PAGE_ROWS = 50;
/** A list that is taken in at a glance needs no toolbar. */
const GLANCE_ROWS = 3;

export interface Column<Row> {
  readonly title: string;
  /** What it is sorted by. Text is also searched. */
  readonly value?: (row: Row) => string | number;
  /** By default the value. */
  readonly cell?: (row: Row) => ReactNode;
  readonly kind?: "number" | "code" | "prose" | "actions";
  /** Offers its values to choose from. */
  readonly isFacet?: boolean;
}

interface ListProps<Row> {
  /** In the plural: "Pipes". */
  label: string;
  /** Sets its part of the address apart, where a page has several lists. */
  id?: string;
  columns: readonly Column<Row>[];
  /** In the order that they have until a column is chosen. */
  rows: readonly Row[];
  keyOf: (row: Row) => string;
  /** More to search than the columns' values. */
  textOf?: (row: Row) => string;
  pageRows?: number;
  empty: ReactNode;
}

/** What the address says of one list. `sort` is a column's title, after a "-" if it descends. */
interface View {
  get(name: string): string;
  set(changes: Params, replace?: boolean): void;
}

function useView(id: string | undefined): View {
  const params = useParams();
  const keyOf = (name: string): string => (id ? `${id}.${name}` : name).toLowerCase();
  return {
    get: (name) => params.get(keyOf(name)) ?? "",
    set(changes, replace) {
      const entries = Object.entries({ page: null, ...changes });
      setParams(Object.fromEntries(entries.map(([name, to]) => [keyOf(name), to])), { replace });
    },
  };
}

function matching<Row>({ rows, columns, textOf }: ListProps<Row>, view: View): Row[] {
  const words = view.get("q").toLowerCase().split(/\s+/).filter(Boolean);
  const facets = columns.filter(({ isFacet, title }) => isFacet && view.get(title));
  return rows.filter((row) => {
    if (facets.some(({ title, value }) => value?.(row) !== view.get(title))) return false;
    if (words.length === 0) return true;
    const values = [...columns.map(({ value }) => value?.(row)), textOf?.(row)];
    const text = values.filter((it) => typeof it === "string").join("\n");
    return words.every((word) => text.toLowerCase().includes(word));
  });
}

function sorted<Row>(rows: Row[], columns: readonly Column<Row>[], sort: string): Row[] {
  const value = columns.find(({ title }) => title === sort.replace(/^-/, ""))?.value;
  if (!value) return rows;
  const sign = sort.startsWith("-") ? -1 : 1;
  return rows.toSorted((first, second) => {
    const [a, b] = [value(first), value(second)];
    return sign * (typeof a === "number" ? a - Number(b) : compareNames(a, String(b)));
  });
}

function Heading<Row>({ column, view }: { column: Column<Row>; view: View }): JSX.Element {
  const { title, kind, value } = column;
  const sort = view.get("sort");
  // Of numbers, the greatest are what one looks for.
  const orders = kind === "number" ? [`-${title}`, title] : [title, `-${title}`];
  const direction = sort === title ? "ascending" : "descending";
  const isSorted = orders.includes(sort);
  return (
    <th scope="col" className={kind} aria-sort={isSorted ? direction : undefined}>
      {value ? (
        <button type="button" onClick={() => view.set({ sort: orders[orders.indexOf(sort) + 1] })}>
          {title}
          {isSorted && <Icon name={sort === title ? "up" : "down"} />}
        </button>
      ) : (
        <span className={kind === "actions" ? "unseen" : undefined}>{title}</span>
      )}
    </th>
  );
}

function Facet<Row>(props: { column: Column<Row>; rows: readonly Row[]; view: View }): JSX.Element {
  const { column, rows, view } = props;
  const chosen = view.get(column.title);
  const values = new Set([chosen, ...rows.map((row) => String(column.value?.(row)))]);
  return (
    <Select
      isInline
      label={column.title}
      value={chosen}
      options={[{ value: "", title: "All" }, ...[...values].filter(Boolean).sort(compareNames)]}
      onChange={(value) => view.set({ [column.title]: value })}
    />
  );
}

function Pager(props: { page: number; pageRows: number; total: number; view: View }): JSX.Element {
  const { page, pageRows, total, view } = props;
  const last = Math.min(page * pageRows, total);
  // A button that became disabled under the keyboard would drop the focus.
  const turn = (label: string, to: number, isPossible: boolean): JSX.Element => (
    <Button aria-disabled={!isPossible} onClick={() => isPossible && view.set({ page: to })}>
      {label}
    </Button>
  );
  return (
    <div className="pager">
      <span className="muted">
        {count((page - 1) * pageRows + 1)}–{count(last)} of {count(total)}
      </span>
      {turn("Previous", page - 1, page > 1)}
      {turn("Next", page + 1, last < total)}
    </div>
  );
}

function cellOf<Row>({ cell, value }: Column<Row>, row: Row): ReactNode {
  if (cell) return cell(row);
  const plain = value?.(row);
  return typeof plain === "number" ? count(plain) : plain;
}

export function List<Row>(props: ListProps<Row>): ReactNode {
  const { label, id, columns, rows, keyOf, pageRows = PAGE_ROWS, empty } = props;
  const view = useView(id);
  if (rows.length === 0) return empty;
  const facets = columns.filter(({ isFacet }) => isFacet);
  const filters = ["q", ...facets.map(({ title }) => title)];
  const isFiltered = filters.some(view.get);
  const found = sorted(matching(props, view), columns, view.get("sort"));
  const pages = Math.ceil(found.length / pageRows);
  const page = Math.max(1, Math.min(Number.parseInt(view.get("page"), 10) || 1, pages));
  const clear = (): void => view.set(Object.fromEntries(filters.map((name) => [name, null])));
  return (
    <div className="list">
      {(isFiltered || rows.length > GLANCE_ROWS) && (
        <div className="toolbar">
          <Search
            label={`Filter ${label.toLowerCase()}`}
            value={view.get("q")}
            onChange={(q) => view.set({ q }, true)}
          />
          {facets.map((column) => (
            <Facet key={column.title} column={column} rows={rows} view={view} />
          ))}
          <span className="muted tally">
            {isFiltered ? `${count(found.length)} of ` : "Total "}
            {count(rows.length)}
          </span>
        </div>
      )}
      {found.length === 0 ? (
        <Empty title="Nothing matches the filter">
          <Button onClick={clear}>Clear the filter</Button>
        </Empty>
      ) : (
        <table aria-label={label}>
          <thead>
            <tr>
              {columns.map((column) => (
                <Heading key={column.title} column={column} view={view} />
              ))}
            </tr>
          </thead>
          <tbody>
            {found.slice((page - 1) * pageRows, page * pageRows).map((row) => (
              <tr key={keyOf(row)}>
                {columns.map((column) => (
                  <td key={column.title} className={column.kind} data-title={column.title}>
                    {cellOf(column, row)}
                  </td>
                ))}
              </tr>
            ))}
          </tbody>
        </table>
      )}
      {pages > 1 && <Pager page={page} pageRows={pageRows} total={found.length} view={view} />}
    </div>
  );
}
