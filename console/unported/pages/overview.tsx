import type { JSX } from "react";
import { useRef } from "react";
import type { Rejection } from "../../../core/rejections.ts";
import type { Model } from "../../../core/tablet.ts";
import {
  list,
  listDatabases,
  listSubscriptions,
  type Pipe,
  type Region,
  type Session,
  type Subscription,
  useSession,
} from "../api.ts";
import { bytes, compact, plural, sinkOf, sum } from "../format.ts";
import { errorOf, pipeHealth, subscriptionHealth } from "../health.ts";
import { href, REFRESH_MS, useLoad } from "../hooks.ts";
import { Chart, SERIES_COLORS } from "../ui/chart.tsx";
import { Flow, type Source, type Target } from "../ui/flow.tsx";
import { Card, Empty, Loaded, Page, type Tone } from "../ui/layout.tsx";

/** Five minutes' worth. */
const LOOKS_KEPT = 100;
const HOUR_MS = 3_600_000;

interface Database {
  readonly id: string;
  readonly model: Model;
  readonly name: string;
  readonly regions: readonly Region[];
}

/** The service keeps counters, so a rate is the difference between two looks. */
interface Look {
  readonly at: number;
  readonly indexes: ReadonlyMap<string, number>;
  /** Log entries a second, by database. The first look has none. */
  readonly rates?: ReadonlyMap<string, number>;
}

interface State {
  readonly databases: readonly Database[];
  readonly pipes: readonly Pipe[];
  readonly subscriptions: readonly Subscription[];
  readonly rejections: readonly Rejection[];
  readonly looks: readonly Look[];
}

async function look({ client, system }: Session, earlier: readonly Look[]): Promise<State> {
  const [names, { regions, at }, pipes, subscriptions, rejections] = await Promise.all([
    listDatabases(client),
    list<Region>(client, "regions").then((regions) => ({ regions, at: Date.now() / 1000 })),
    system ? list<Pipe>(client, "pipes", "?consensus=true") : [],
    listSubscriptions(client),
    list<Rejection>(client, "rejections"),
  ]);
  const databases = names.map(({ model, name }) => ({
    id: `${model} ${name}`,
    model,
    name,
    regions: regions.filter((it) => it.model === model && it.database === name),
  }));
  const last = earlier.at(-1);
  const rates =
    last &&
    databases.map(({ id, regions }): [string, number] => {
      const entries = sum(regions, (it) => it.lastIndex - (last.indexes.get(it.region) ?? 0));
      return [id, entries / (at - last.at)];
    });
  const indexes = new Map(regions.map(({ region, lastIndex }) => [region, lastIndex]));
  const looks = [...earlier, { at, indexes, rates: rates && new Map(rates) }].slice(-LOOKS_KEPT);
  return { databases, pipes, subscriptions, rejections, looks };
}

function sourceOf(database: Database, rate: number | undefined): Source {
  const { id, model, name, regions } = database;
  const error = errorOf(database);
  const working = rate ? { tone: "good" as Tone, label: "Writing" } : null;
  const resting = { tone: "idle" as Tone, label: rate === undefined ? "Measuring" : "Idle" };
  return {
    id,
    name,
    href: href("schema", { model, database: name }),
    kind: `${model} · ${plural(regions.length, "region")}`,
    figures: rate === undefined ? "" : `${compact(rate)} writes/s`,
    health: error ? { tone: "bad", label: "Failing" } : (working ?? resting),
    error,
    isActive: Boolean(rate),
  };
}

function Diagram({ databases, pipes, subscriptions, looks }: State): JSX.Element {
  const sources = databases.map((it) => sourceOf(it, looks.at(-1)?.rates?.get(it.id)));
  const read = (reader: Pick<Pipe, "regions">): Source[] => {
    const ids = new Set(reader.regions.map(({ region }) => region));
    return sources.filter((_, at) => databases[at].regions.some(({ region }) => ids.has(region)));
  };
  const backlog = (lag: number, parked: number): string =>
    `lag ${compact(lag)}${parked > 0 ? ` · ${compact(parked)} parked` : ""}`;
  const targets: Target[] = [
    ...pipes.map((pipe) => ({
      id: JSON.stringify(["pipe", pipe.dialect, pipe.name]),
      name: pipe.name,
      href: href("pipes"),
      kind: `pipe to ${sinkOf(pipe.sink)}`,
      figures: backlog(pipe.remainingEvents, pipe.parked),
      health: pipeHealth(pipe),
      error: pipe.lastError,
      sources: read(pipe),
    })),
    ...subscriptions.map((it) => ({
      id: JSON.stringify(["group", it.group, it.topic]),
      name: it.group,
      href: href("subscriptions"),
      kind: `group on ${it.topic}`,
      figures: backlog(it.lagEntries, it.parked),
      health: subscriptionHealth(it),
      error: errorOf(it),
      sources: read(it),
    })),
  ];
  if (sources.length + targets.length > 0) return <Flow sources={sources} targets={targets} />;
  return (
    <Empty>
      No data yet. Write to <code>POST /v1/write</code>, or run an INSERT in the{" "}
      <a href={href("sql")}>SQL editor</a>.
    </Empty>
  );
}

function Totals({ databases, pipes, subscriptions, rejections, looks }: State): JSX.Element {
  const rates = looks.at(-1)?.rates;
  const regions = databases.flatMap((it) => it.regions);
  const lag = sum(pipes, (it) => it.remainingEvents) + sum(subscriptions, (it) => it.lagEntries);
  const parked = sum([...pipes, ...subscriptions], (it) => it.parked);
  const failing = [...pipes, ...regions, ...subscriptions.flatMap((it) => it.regions)].filter(
    ({ lastError }) => lastError,
  ).length;
  const causes = rejections.filter(({ lastAt }) => lastAt > Date.now() - HOUR_MS).length;
  const totals: [label: string, value: string, tone?: Tone | false][] = [
    ["Writes a second", rates ? compact(sum([...rates.values()], (rate) => rate)) : "…"],
    ["Entries behind", compact(lag)],
    ["Parked", compact(parked), parked > 0 && "warn"],
    ["Failing", compact(failing), failing > 0 && "bad"],
    ["Refusals, last hour", plural(causes, "cause"), causes > 0 && "warn"],
    ["Hot log", bytes(sum(regions, (it) => it.hotBytes))],
  ];
  return (
    <dl className="totals">
      {totals.map(([label, value, tone]) => (
        <div key={label} className={tone || ""}>
          <dt>{label}</dt>
          <dd>{value}</dd>
        </div>
      ))}
    </dl>
  );
}

function Rates({ databases, looks }: State): JSX.Element {
  const measured = looks.filter(({ rates }) => rates);
  if (measured.length < 2) return <Empty>Measuring. The chart starts in a few seconds.</Empty>;
  const total = ({ id }: Database): number => sum(measured, ({ rates }) => rates?.get(id) ?? 0);
  const busiest = databases.toSorted((a, b) => total(b) - total(a)).slice(0, SERIES_COLORS.length);
  const series = databases
    .filter((it) => busiest.includes(it))
    .map(({ id, name }) => ({ label: name, values: measured.map((it) => it.rates?.get(id) ?? 0) }));
  const times = measured.map(({ at }) => at);
  return <Chart label="Writes a second, by database" data={{ times, series }} height={170} />;
}

export function Overview(): JSX.Element {
  const session = useSession();
  const looks = useRef<readonly Look[]>([]);
  const load = useLoad(
    async () => {
      const state = await look(session, looks.current);
      looks.current = state.looks;
      return state;
    },
    "",
    REFRESH_MS,
  );
  return (
    <Page title="Overview" about="Where data comes in, and who is keeping up with it.">
      <Loaded load={load}>
        {(state) => (
          <>
            <Totals {...state} />
            <Card title="Flow">
              <Diagram {...state} />
            </Card>
            {state.databases.length > 0 && (
              <Card title="Writes a second">
                <Rates {...state} />
              </Card>
            )}
          </>
        )}
      </Loaded>
    </Page>
  );
}
