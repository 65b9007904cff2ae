import {
  type JSX,
  type KeyboardEvent,
  useEffect,
  useEffectEvent,
  useMemo,
  useRef,
  useState,
} from "react";
import type uPlot from "uplot";
import type { Clock } from "../../core/local-time.ts";
import type { TimeRange } from "../../core/time.ts";
import { timeText } from "../result/cells.ts";
import { firstFrom, nearestTo } from "./frame.ts";
import { compareTimes, type Line, type Point } from "./lines.ts";
import { createPlot, LINE_COLORS } from "./plot.ts";

/** The legend gives a line's value if it has one within this part of the range from the cursor. */
const REACH_PARTS = 60n;

interface TimeChartProps {
  readonly label: string;
  /** At most `LINES_MAX`. A new array redraws the chart. */
  readonly lines: readonly Line[];
  /** Longer than an instant. */
  readonly range: TimeRange;
  readonly clock: Clock;
  readonly height?: number;
  readonly onZoom?: (range: TimeRange) => void;
}

/** A window's fractions are rounded to fit the legend. A point has every digit. */
function valueText({ value, spread }: Point): string {
  if (!spread || spread[0] === spread[1]) return String(spread?.[0] ?? value);
  const [mean, low, high] = [value, ...spread].map((it) =>
    typeof it === "bigint" || Number.isInteger(it) ? it : Number(it.toPrecision(6)),
  );
  return `${mean} (${low} to ${high})`;
}

function distance(a: bigint, b: bigint): bigint {
  return a > b ? a - b : b - a;
}

/** The time of the next point of any line after `time`, or of the one before it. */
function stepFrom(lines: readonly Line[], time: bigint, isForward: boolean): bigint | undefined {
  const times = lines.flatMap(({ points }) => {
    const at = isForward ? firstFrom(points, time + 1n) : firstFrom(points, time) - 1;
    return points[at]?.time ?? [];
  });
  return times.sort(compareTimes).at(isForward ? 0 : -1);
}

/** Dragging over it zooms. The arrow keys go from point to point, whose values the legend gives. */
export function TimeChart(props: TimeChartProps): JSX.Element {
  const { label, lines, clock, height = 240 } = props;
  const { start, end } = props.range;
  const host = useRef<HTMLDivElement>(null);
  const plot = useRef<uPlot>(null);
  const [hidden, setHidden] = useState<readonly string[]>([]);
  const [cursor, setCursor] = useState<bigint | null>(null);
  const colored = useMemo(
    () => lines.map((line, at) => ({ ...line, color: LINE_COLORS[at] })),
    [lines],
  );
  const shown = useMemo(
    () => colored.filter((it) => !hidden.includes(it.label)),
    [colored, hidden],
  );
  const zoom = useEffectEvent((range: TimeRange) => props.onZoom?.(range));
  const { precision, zone } = clock;
  useEffect(() => {
    const element = host.current as HTMLElement;
    const made = createPlot(element, {
      lines: shown,
      range: { start, end },
      clock: { precision, zone },
      height,
      onPoint: setCursor,
      onSelect: (range) => zoom(range),
    });
    plot.current = made;
    const sizes = new ResizeObserver(() => made.setSize({ width: element.clientWidth, height }));
    sizes.observe(element);
    const scheme = matchMedia("(prefers-color-scheme: dark)");
    const recolor = (): void => made.redraw(false);
    scheme.addEventListener("change", recolor);
    return () => {
      scheme.removeEventListener("change", recolor);
      sizes.disconnect();
      made.destroy();
    };
  }, [shown, start, end, precision, zone, height]);

  const step = (event: KeyboardEvent): void => {
    if (!/^Arrow(Left|Right)$/.test(event.key) || event.altKey) return;
    event.preventDefault();
    const isForward = event.key === "ArrowRight";
    const time = stepFrom(shown, cursor ?? (isForward ? start - 1n : end + 1n), isForward);
    if (time === undefined || time < start || time > end) return;
    plot.current?.setCursor({ left: plot.current.valToPos(Number(time - start), "x"), top: 0 });
    setCursor(time);
  };
  const pointOf = ({ points }: Line): Point | undefined => {
    const point = cursor === null ? undefined : nearestTo(points, cursor);
    const isNear = point && distance(point.time, cursor ?? 0n) <= (end - start) / REACH_PARTS;
    return isNear ? point : undefined;
  };
  const times = [...new Set(shown.flatMap((line) => pointOf(line)?.time ?? []))];
  times.sort((a, b) => compareTimes(distance(a, cursor ?? 0n), distance(b, cursor ?? 0n)));
  const toggle = (name: string): void =>
    setHidden(hidden.includes(name) ? hidden.filter((it) => it !== name) : [...hidden, name]);
  return (
    <figure className="time-chart" aria-label={label}>
      <div
        ref={host}
        className="plot"
        role="application"
        aria-label={`${label}. The arrow keys go from point to point.`}
        // biome-ignore lint/a11y/noNoninteractiveTabindex: it takes the arrow keys.
        tabIndex={0}
        onKeyDown={step}
        style={{ height }}
      />
      <figcaption>
        <ul aria-label="Legend">
          {colored.map((line) => {
            const isShown = !hidden.includes(line.label);
            const point = isShown ? pointOf(line) : undefined;
            return (
              <li key={line.color}>
                <button type="button" aria-pressed={isShown} onClick={() => toggle(line.label)}>
                  <i style={{ background: line.color }} />
                  {line.label}
                </button>
                <b>{point && valueText(point)}</b>
              </li>
            );
          })}
        </ul>
        <span className="cursor-time">
          {times.length > 0 && `${times.length > 1 ? "Near" : "At"} ${timeText(times[0], clock)} `}
          {times.length > 0 ? zone : `Times in ${zone}`}
        </span>
      </figcaption>
    </figure>
  );
}
