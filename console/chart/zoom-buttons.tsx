import type { JSX } from "react";
import type { TimeRange } from "../../core/time.ts";
import { shifted, zoomedIn, zoomedOut } from "./range.ts";

const MOVES: readonly (readonly [name: string, sign: string, (range: TimeRange) => TimeRange])[] = [
  ["Earlier", "‹", (range) => shifted(range, -1n)],
  ["Zoom out", "−", zoomedOut],
  ["Zoom in", "+", zoomedIn],
  ["Later", "›", (range) => shifted(range, 1n)],
];

/** What dragging over a chart does, for a keyboard and a finger. */
export function ZoomButtons(props: {
  range: TimeRange | null;
  onChange: (range: TimeRange) => void;
}): JSX.Element {
  const { range, onChange } = props;
  return (
    <span className="zoom-buttons">
      {MOVES.map(([name, sign, move]) => (
        <button
          key={name}
          type="button"
          title={name}
          aria-label={name}
          aria-disabled={!range}
          onClick={() => range && onChange(move(range))}
        >
          {sign}
        </button>
      ))}
    </span>
  );
}
