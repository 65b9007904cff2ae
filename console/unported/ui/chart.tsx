// biome-ignore-all lint/correctness/useExhaustiveDependencies: these effects run by their key alone.
import type { JSX } from "react";
import { useEffect, useRef } from "react";
import uPlot from "uplot";

export interface TimeSeries {
  /** Epoch seconds, ascending. */
  readonly times: number[];
  readonly series: readonly { readonly label: string; readonly values: (number | null)[] }[];
}

/** Each reads well on both the light and the dark background. */
export const SERIES_COLORS = [
  "#1596a8",
  "#e08a1e",
  "#8b6fe0",
  "#4aa55a",
  "#dd5f7a",
  "#4c86e8",
  "#a3923a",
  "#8592a3",
];

/** Room for the longest label, at about 7 px a digit. uPlot first asks with none. */
function axisWidth(labels: readonly (string | null)[] | null): number {
  return 24 + 7 * Math.max(3, ...(labels ?? []).map((label) => label?.length ?? 0));
}

export function Chart(props: { label: string; data: TimeSeries; height: number }): JSX.Element {
  const { data, height } = props;
  const host = useRef<HTMLElement>(null);
  const plot = useRef<uPlot>(null);
  const columns: uPlot.AlignedData = [data.times, ...data.series.map(({ values }) => values)];
  useEffect(() => {
    const element = host.current as HTMLElement;
    const lines = { stroke: "#8592a326", width: 1 };
    const axis = { stroke: () => getComputedStyle(element).color, grid: lines, ticks: lines };
    const options: uPlot.Options = {
      width: element.clientWidth,
      height,
      // As in the tables beside it.
      tzDate: (seconds) => uPlot.tzDate(new Date(seconds * 1000), "Etc/UTC"),
      axes: [
        { ...axis, space: 80 },
        { ...axis, size: (_, labels) => axisWidth(labels) },
      ],
      series: [
        { label: "Time (UTC)" },
        ...data.series.map(({ label }, at) => ({
          label,
          stroke: SERIES_COLORS[at],
          width: 1.5,
          spanGaps: true,
        })),
      ],
    };
    const chart = new uPlot(options, columns, element);
    plot.current = chart;
    const observer = new ResizeObserver(() =>
      chart.setSize({ width: element.clientWidth, height }),
    );
    observer.observe(element);
    return () => {
      observer.disconnect();
      chart.destroy();
    };
  }, [JSON.stringify(data.series.map(({ label }) => label))]);
  useEffect(() => plot.current?.setData(columns), [data]);
  return <figure className="chart" ref={host} aria-label={props.label} />;
}
