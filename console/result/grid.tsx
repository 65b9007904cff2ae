// biome-ignore-all lint/a11y/useSemanticElements: a table element cannot be laid out a part at a time.
// biome-ignore-all lint/a11y/useFocusableInteractive: the grid holds the focus, and names its active cell.
import { defaultRangeExtractor, type Range, useVirtualizer } from "@tanstack/react-virtual";
import { type JSX, type KeyboardEvent, useCallback, useId, useMemo, useRef, useState } from "react";
import type { SqlResult } from "../../clients/typescript/index.ts";
import type { Clock } from "../../core/local-time.ts";
import { count } from "../format.ts";
import { cellText, isNumeric } from "./cells.ts";

const PIXELS = { row: 28, header: 44, character: 7.6, padding: 26, columnMin: 84, columnMax: 420 };
const SAMPLED_ROWS = 50;
/** More than the widest column shows. The whole value is below the grid. */
const CELL_CHARACTERS_MAX = 100;
const PAGE_ROWS = 12;

interface GridProps {
  readonly label: string;
  readonly result: SqlResult;
  readonly clock: Clock;
}

type Place = readonly [row: number, column: number];

function widthsOf({ columns, rows }: SqlResult, clock: Clock): number[] {
  const sample = [...rows.slice(0, SAMPLED_ROWS), ...rows.slice(-SAMPLED_ROWS)];
  return columns.map(({ name, type }, at) => {
    const lengths = sample.map((row) =>
      row[at] === null ? 0 : cellText(row[at], type, clock).length,
    );
    const width =
      Math.max(name.length, type.length, ...lengths) * PIXELS.character + PIXELS.padding;
    return Math.round(Math.min(PIXELS.columnMax, Math.max(PIXELS.columnMin, width)));
  });
}

function placeAfter(
  { key, ctrlKey, metaKey }: KeyboardEvent,
  [row, column]: Place,
): Place | undefined {
  const far = Number.POSITIVE_INFINITY;
  const isWhole = ctrlKey || metaKey;
  const moves: Record<string, Place> = {
    ArrowUp: [row - 1, column],
    ArrowDown: [row + 1, column],
    ArrowLeft: [row, column - 1],
    ArrowRight: [row, column + 1],
    PageUp: [row - PAGE_ROWS, column],
    PageDown: [row + PAGE_ROWS, column],
    Home: [isWhole ? 0 : row, 0],
    End: [isWhole ? far : row, far],
  };
  return moves[key];
}

/** The active cell stays in the page while it is out of sight, since the grid names it. */
function useRangeWith(index: number): (range: Range) => number[] {
  return useCallback(
    (range) => [...new Set([...defaultRangeExtractor(range), index])].sort((a, b) => a - b),
    [index],
  );
}

/** Holds only the cells in sight. It needs at least one row. */
export function ResultGrid({ label, result, clock }: GridProps): JSX.Element {
  const { columns, rows } = result;
  const id = useId();
  const scroller = useRef<HTMLDivElement>(null);
  const [chosen, setChosen] = useState<Place>();
  const within = ([row, column]: Place): Place => [
    Math.max(0, Math.min(rows.length - 1, row)),
    Math.max(0, Math.min(columns.length - 1, column)),
  ];
  const [activeRow, activeColumn] = within(chosen ?? [0, 0]);
  const widths = useMemo(() => widthsOf(result, clock), [result, clock]);
  const down = useVirtualizer({
    count: rows.length,
    getScrollElement: () => scroller.current,
    estimateSize: () => PIXELS.row,
    rangeExtractor: useRangeWith(activeRow),
    paddingStart: PIXELS.header,
    scrollPaddingStart: PIXELS.header,
    overscan: 10,
  });
  const across = useVirtualizer({
    horizontal: true,
    count: columns.length,
    getScrollElement: () => scroller.current,
    estimateSize: (at) => widths[at],
    // New keys make it ask for the sizes again.
    getItemKey: useCallback((at: number) => `${at} ${widths[at]}`, [widths]),
    rangeExtractor: useRangeWith(activeColumn),
    overscan: 2,
  });
  const move = (event: KeyboardEvent): void => {
    const wanted = placeAfter(event, [activeRow, activeColumn]);
    if (!wanted || event.altKey) return;
    event.preventDefault();
    const place = within(wanted);
    setChosen(place);
    down.scrollToIndex(place[0]);
    across.scrollToIndex(place[1]);
  };
  const textAt = (row: number, column: number): string => {
    const cell = rows[row][column];
    return cell === null ? "null" : cellText(cell, columns[column].type, clock);
  };
  const alignment = (column: number): string => (isNumeric(columns[column].type) ? "numeric" : "");
  const shownColumns = across.getVirtualItems();
  return (
    <div className="result-grid">
      <div
        ref={scroller}
        role="grid"
        tabIndex={0}
        aria-label={label}
        aria-readonly
        aria-rowcount={rows.length + 1}
        aria-colcount={columns.length}
        aria-activedescendant={id}
        onKeyDown={move}
      >
        <div role="rowgroup" style={{ height: down.getTotalSize(), width: across.getTotalSize() }}>
          <div role="row" aria-rowindex={1} className="heading" style={{ height: PIXELS.header }}>
            {shownColumns.map(({ index, start, size }) => (
              <div
                key={index}
                role="columnheader"
                aria-colindex={index + 1}
                className={alignment(index)}
                title={columns[index].name}
                style={{ left: start, width: size }}
              >
                {columns[index].name}
                <small>
                  {columns[index].type === "TIMESTAMP" ? clock.zone : columns[index].type}
                </small>
              </div>
            ))}
          </div>
          {down.getVirtualItems().map(({ index: row, start: top }) => (
            <div key={row} role="row" aria-rowindex={row + 2} style={{ top, height: PIXELS.row }}>
              {shownColumns.map(({ index, start, size }) => {
                const isActive = row === activeRow && index === activeColumn;
                return (
                  <div
                    key={index}
                    role="gridcell"
                    id={isActive ? id : undefined}
                    aria-colindex={index + 1}
                    className={`${alignment(index)} ${rows[row][index] === null ? "null" : ""}`}
                    style={{ left: start, width: size }}
                    onPointerDown={() => setChosen([row, index])}
                  >
                    {textAt(row, index).slice(0, CELL_CHARACTERS_MAX)}
                  </div>
                );
              })}
            </div>
          ))}
        </div>
      </div>
      {chosen && (
        <label className="whole-value">
          <span>
            Row {count(activeRow + 1)}, {columns[activeColumn].name}
          </span>
          <textarea readOnly rows={1} value={textAt(activeRow, activeColumn)} />
        </label>
      )}
    </div>
  );
}
