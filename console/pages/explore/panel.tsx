/** One series of the chosen devices. Each has a chart of its own, since their scales differ. */
import { type JSX, useMemo, useState } from "react";
import type { SqlResult } from "../../../clients/typescript/index.ts";
import { ALL_TIME, type TimeRange } from "../../../core/time.ts";
import { href } from "../../address.ts";
import { client } from "../../api/client.ts";
import { useLoad } from "../../api/load.ts";
import { compareTimes } from "../../chart/lines.ts";
import { TimeChart } from "../../chart/time-chart.tsx";
import { count } from "../../format.ts";
import { isNumeric } from "../../result/cells.ts";
import { ResultGrid } from "../../result/grid.tsx";
import { Button } from "../../ui/button.tsx";
import { Card, Tag } from "../../ui/layout.tsx";
import { Empty, Loaded } from "../../ui/states.tsx";
import { useZone } from "../../zone.ts";
import { askerOf } from "../sql/run.ts";
import { durationText, loadReadings, POINTS_MAX, type Readings } from "./points.ts";
import { showRange } from "./range-bar.tsx";
import type { Source } from "./source.ts";

interface PanelProps {
  readonly source: Source;
  readonly devices: readonly string[];
  readonly name: string;
  /** Null when the devices have no point at any time. */
  readonly range: TimeRange | null;
  readonly isAllData: boolean;
  readonly asTable: boolean;
}

type Shown = PanelProps & { readonly all: readonly Readings[] };

function pointsText(total: bigint): string {
  return `${count(total)} ${total === 1n ? "point" : "points"}`;
}

function Lines({ source, name, range, all }: Shown): JSX.Element {
  const { clock } = useZone();
  const lines = useMemo(
    () => all.map(({ device, points }) => ({ label: source.labelOf(device), points })),
    [all, source],
  );
  const width = all.find((it) => it.windowTicks)?.windowTicks;
  return (
    <>
      <TimeChart
        label={`Chart of ${name}`}
        lines={lines}
        range={range ?? ALL_TIME}
        clock={clock}
        height={210}
        onZoom={showRange}
      />
      <p className="panel-note">
        {pointsText(all.reduce((total, it) => total + (it.count ?? 0n), 0n))}
        {width
          ? `, as the mean and the range of each ${durationText(width, clock)}. Zoom in for the points themselves.`
          : "."}
        {all.some((it) => it.hasUndrawn) && " NaN and infinite values are not drawn."}
      </p>
    </>
  );
}

function Values({ source, name, all }: Shown): JSX.Element {
  const { clock } = useZone();
  const result = useMemo((): SqlResult => {
    // Devices of a tree may give one name different types.
    const types = [...new Set(all.map(({ type }) => type))];
    const rows = all.flatMap(({ device, type, latest }) =>
      latest.map(([time, value]) => [
        time,
        source.labelOf(device),
        ...types.map((it) => (it === type ? value : null)),
      ]),
    );
    rows.sort(([a], [b]) => compareTimes(b as bigint, a as bigint));
    return {
      columns: [
        { name: "Time", type: "TIMESTAMP" },
        { name: "Device", type: "STRING" },
        ...types.map((type) => ({ name, type })),
      ],
      rows: rows.slice(0, POINTS_MAX),
    };
  }, [all, name, source]);
  const shown = BigInt(result.rows.length);
  const isAll =
    all.every((it) => it.count !== null) &&
    all.reduce((total, it) => total + (it.count ?? 0n), 0n) === shown;
  return (
    <>
      <ResultGrid label={`Values of ${name}`} result={result} clock={clock} />
      <p className="panel-note">
        {isAll
          ? `${pointsText(shown)}.`
          : `Only the latest ${pointsText(shown)} of this range. End it sooner to see earlier ones.`}
      </p>
    </>
  );
}

function Body(props: Shown): JSX.Element {
  const { all, asTable, isAllData } = props;
  if (all.length === 0) return <Empty title="No such series here" />;
  if (all.some(({ latest }) => latest.length > 0))
    return asTable || !all.every(({ type }) => isNumeric(type)) ? (
      <Values {...props} />
    ) : (
      <Lines {...props} />
    );
  if (isAllData) return <Empty title="This series has no points" />;
  return (
    <Empty title="No points in this range">
      <Button onClick={() => showRange(null)}>Show all data</Button>
    </Empty>
  );
}

export function Panel(props: PanelProps): JSX.Element {
  const { source, devices, name } = props;
  const range = props.range ?? ALL_TIME;
  const { clock } = useZone();
  const load = useLoad(
    ["points", source.id, devices, name, `${range.start} ${range.end}`],
    async (signal) => {
      const ask = askerOf(client, signal);
      const all = await Promise.all(
        devices.map((device) => loadReadings(ask, source, { device, name, range, clock })),
      );
      return all.filter((it) => it !== null);
    },
  );
  // While another range loads, the chart stays, dimmed, so that zooming keeps its place and focus.
  const [earlier, setEarlier] = useState(load.data);
  if (load.data && load.data !== earlier) setEarlier(load.data);
  const isRenewing =
    !load.data && !load.error && earlier?.some(({ latest }) => latest.length > 0) === true;
  const data = isRenewing ? earlier : load.data;
  const title = (
    <>
      {name}{" "}
      {[...new Set(data?.map(({ type }) => type))].map((type) => (
        <Tag key={type}>{type}</Tag>
      ))}
    </>
  );
  const sql = load.data?.[0]?.sql;
  const link = sql && (
    <a href={href("/sql", { dialect: source.dialect, sql, run: 1 })}>Open in SQL</a>
  );
  return (
    <Card title={title} actions={link}>
      <div className="panel" aria-busy={isRenewing}>
        <Loaded load={{ ...load, data }}>{(all) => <Body {...props} all={all} />}</Loaded>
      </div>
    </Card>
  );
}
