import { type JSX, useMemo } from "react";
import { type TimeRange, ticksOf } from "../../../core/time.ts";
import { setParams, useChoice, useParams } from "../../address.ts";
import { client } from "../../api/client.ts";
import { type Load, useLoad } from "../../api/load.ts";
import { widened } from "../../chart/range.ts";
import { isNumeric } from "../../result/cells.ts";
import { Button } from "../../ui/button.tsx";
import { Card, Tabs } from "../../ui/layout.tsx";
import { Empty, Loaded } from "../../ui/states.tsx";
import { useZone } from "../../zone.ts";
import { askerOf } from "../sql/run.ts";
import { SeriesList, useFound } from "./browser.tsx";
import { Panel } from "./panel.tsx";
import { loadExtent } from "./points.ts";
import { RangeBar } from "./range-bar.tsx";
import { devicesParams, RECENT, type Selection, searchOf, toggled } from "./selection.ts";
import type { Series, Source } from "./source.ts";

const FIRST_SERIES = 3;
const VIEWS = [
  { id: "chart", title: "Charts" },
  { id: "table", title: "Tables" },
] as const;

interface Props {
  readonly source: Source;
  readonly selection: Selection;
}

/** Until some are chosen. Numbers come first, since they make charts. */
function firstSeries(all: readonly Series[]): string[] {
  const sorted = all.toSorted((a, b) => Number(isNumeric(b.type)) - Number(isNumeric(a.type)));
  return sorted.slice(0, FIRST_SERIES).map(({ name }) => name);
}

function useRange({ source, selection }: Props, names: readonly string[]): Load<TimeRange | null> {
  const { devices, last, range } = selection;
  const { clock } = useZone();
  const read = async (signal: AbortSignal): Promise<TimeRange | null> => {
    const minutes = RECENT.get(last ?? "")?.[1];
    const ago = (ms: number): bigint => ticksOf(Date.now() - ms, clock.precision);
    if (minutes) return { start: ago(minutes * 60_000), end: ago(0) };
    const extent = await loadExtent(askerOf(client, signal), source, devices, names);
    return extent && widened(extent, clock);
  };
  const key = last ? ["recent", last] : ["extent", source.id, devices, names];
  const load = useLoad(key, read, { enabled: !range && names.length > 0 });
  return range ? { ...load, data: range, error: null, isOutdated: false } : load;
}

function Chosen({ source, selection: { devices } }: Props): JSX.Element {
  return (
    <h2 className="chosen-devices">
      {devices.map((device) => (
        <span key={device}>
          {source.dialect === "tree" ? device : source.labelOf(device)}
          {devices.length > 1 && (
            <Button
              kind="quiet"
              icon="close"
              aria-label={`Remove ${source.labelOf(device)}`}
              onClick={() => setParams(devicesParams(toggled(devices, device)))}
            />
          )}
        </span>
      ))}
    </h2>
  );
}

/** The list of the first chosen device's series, and beside it a panel for each chosen series. */
export function DeviceView(props: Props): JSX.Element {
  const { source, selection } = props;
  const { devices } = selection;
  const [view] = useChoice("view", ["chart", "table"] as const);
  const key = ["series", source.id, devices[0]];
  const find: Parameters<typeof useFound<Series>>[2] = (ask, search) =>
    source.series(ask, devices[0], search);
  const listed = useFound(key, searchOf(useParams(), "series."), find);
  const firstPage = useFound(key, { text: "", page: 1 }, find);
  const names = useMemo(
    () => selection.series ?? firstSeries(firstPage.data?.items ?? []),
    [selection.series, firstPage.data],
  );
  const range = useRange(props, names);
  const nothing = selection.series ? (
    <Empty title="No series is chosen">Choose some from the list.</Empty>
  ) : (
    <Loaded load={firstPage}>
      {() => (
        <Empty title="This device has no series">It does not exist, or they were dropped.</Empty>
      )}
    </Loaded>
  );
  return (
    <>
      <SeriesList load={listed} chosen={names} />
      <div className="panels">
        <header>
          <Chosen {...props} />
          <Tabs label="Show as" param="view" tabs={VIEWS} current={view} />
        </header>
        <RangeBar selection={selection} range={range.data ?? null} />
        {names.length === 0 ? (
          <Card>{nothing}</Card>
        ) : (
          <Loaded load={range}>
            {(within) =>
              names.map((name) => (
                <Panel
                  key={JSON.stringify([devices, name])}
                  {...{ source, devices, name }}
                  range={within}
                  isAllData={!selection.range && !selection.last}
                  asTable={view === "table"}
                />
              ))
            }
          </Loaded>
        )}
      </div>
    </>
  );
}
