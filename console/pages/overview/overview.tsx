import { type JSX, useMemo, useState } from "react";
import { ticksOf } from "../../../core/time.ts";
import { REFRESH_MS, useLoad } from "../../api/load.ts";
import { useSession } from "../../api/session.ts";
import { TimeChart } from "../../chart/time-chart.tsx";
import { bytes, count, rate, sum } from "../../format.ts";
import { databaseKey } from "../../health.ts";
import { Button } from "../../ui/button.tsx";
import { Figures } from "../../ui/figures.tsx";
import { Card, Notice, Page } from "../../ui/layout.tsx";
import { Empty, Loaded } from "../../ui/states.tsx";
import { useZone } from "../../zone.ts";
import { FirstData } from "../first-data/first-data.tsx";
import { Attention } from "./attention.tsx";
import { Flow } from "./flow.tsx";
import { currentRates } from "./rates.ts";
import { type Survey, survey } from "./survey.ts";

const LINES_SHOWN = 6;
/** The chart's first few points would otherwise be stretched across all of it. */
const CHART_MS_MIN = 60_000;

function Totals({ databases, pipes, subscriptions, rates, unread }: Survey): JSX.Element {
  const now = currentRates(rates);
  const regions = databases.flatMap((it) => it.regions);
  const behind = sum(pipes, (it) => it.remainingEvents) + sum(subscriptions, (it) => it.lagEntries);
  const parked = sum([...pipes, ...subscriptions], (it) => it.parked);
  const known = (value: string, ...paths: string[]): string =>
    unread.some(({ path }) => paths.includes(path)) ? "Unknown" : value;
  const readers = ["/pipes", "/subscriptions"];
  return (
    <Figures
      figures={[
        {
          label: "Log entries a second",
          value: known(now ? rate(sum([...now.values()], Number)) : "…", "/regions"),
        },
        { label: "Entries behind", value: known(count(behind), ...readers) },
        { label: "Parked", value: known(count(parked), ...readers), tone: parked > 0 && "warn" },
        {
          label: "Lost conflicts",
          value: known(count(sum(pipes, (it) => it.supersededCells)), "/pipes"),
        },
        { label: "Databases", value: known(count(databases.length), "/regions") },
        {
          label: "In files and hot log",
          value: known(bytes(sum(regions, (it) => it.fileBytes + it.hotBytes)), "/regions"),
        },
      ]}
    />
  );
}

function RateChart({ databases, rates }: Survey): JSX.Element {
  const { clock } = useZone();
  const { precision } = clock;
  const lines = useMemo(() => {
    const all = databases.map(({ model, name }) => ({
      label: name,
      points: rates.map(({ at, byDatabase, followsGap }) => ({
        time: ticksOf(at, precision),
        value: Math.round(100 * (byDatabase.get(databaseKey(model, name)) ?? 0)) / 100,
        followsNull: followsGap,
      })),
    }));
    const totals = new Map(all.map((line) => [line, sum(line.points, (it) => it.value)]));
    const busiest = [...totals].sort(([, a], [, b]) => b - a).slice(0, LINES_SHOWN);
    return all.filter((line) => busiest.some(([it]) => it === line));
  }, [databases, rates, precision]);
  const [first, last] = [rates[0], rates[rates.length - 1]];
  const title = `Log entries a second${databases.length > LINES_SHOWN ? `, in the ${LINES_SHOWN} busiest databases` : ""}`;
  return (
    <Card title={title}>
      {rates.length < 2 ? (
        <Empty title="Measuring">Rates are taken while this page is open.</Empty>
      ) : (
        <TimeChart
          label={title}
          lines={lines}
          range={{
            start: ticksOf(Math.min(first.at, last.at - CHART_MS_MIN), precision),
            end: ticksOf(last.at, precision),
          }}
          clock={clock}
          height={170}
        />
      )}
    </Card>
  );
}

function Body({ found }: { found: Survey }): JSX.Element {
  const { system } = useSession();
  const { databases, pipes, subscriptions, rejections, followers, unread } = found;
  const isEmpty = [databases, pipes, subscriptions, unread].every((it) => it.length === 0);
  // The first point must not sweep away the token that was just made, or an import under way.
  const [isWelcoming, setWelcoming] = useState(isEmpty && system);
  if (!isEmpty && !isWelcoming) {
    return (
      <>
        <Attention survey={found} />
        <Totals {...found} />
        <Flow survey={found} />
        {databases.length > 0 && <RateChart {...found} />}
      </>
    );
  }
  return (
    <>
      {!isEmpty && (
        <Notice
          tone="good"
          action={
            <Button kind="primary" onClick={() => setWelcoming(false)}>
              Show the overview
            </Button>
          }
        >
          This deployment is no longer empty.
        </Notice>
      )}
      {/* A first write that was refused is what a newcomer most needs to see. */}
      {rejections.length + followers.length > 0 && <Attention survey={found} />}
      {system ? (
        <FirstData />
      ) : (
        <Card>
          <Empty title="No database that you may see">
            Ask an administrator for privileges on one.
          </Empty>
        </Card>
      )}
    </>
  );
}

export function Overview(): JSX.Element {
  const { system } = useSession();
  const load = useLoad(["survey", system], (signal) => survey(system, signal), {
    everyMs: REFRESH_MS,
  });
  return (
    <Page
      title="Overview"
      about="What needs attention, where data comes in, and who keeps up with it."
    >
      <Loaded load={load}>{(found) => <Body found={found} />}</Loaded>
    </Page>
  );
}
