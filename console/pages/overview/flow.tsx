/** Databases on the left, and whoever reads them on the right. */
import type { JSX } from "react";
import { useParam } from "../../address.ts";
import { sinkOf } from "../../api/deployment.ts";
import { count, plural, rate, some, sum } from "../../format.ts";
import {
  byUrgency,
  databaseKey,
  databaseState,
  pipeState,
  type State,
  subscriptionState,
  toneOf,
} from "../../health.ts";
import { pipeLink, regionsLink, subscriptionLink } from "../../links.ts";
import { StateBadge } from "../../ui/figures.tsx";
import { Search } from "../../ui/forms.tsx";
import { Card } from "../../ui/layout.tsx";
import { Empty } from "../../ui/states.tsx";
import { currentRates } from "./rates.ts";
import type { Survey } from "./survey.ts";

/** More edges than these nodes have cannot be followed by eye. */
const NODES_MAX = 8;

interface Node {
  readonly name: string;
  readonly href: string;
  readonly kind: string;
  readonly figure: string;
  readonly state: State;
}

interface Source extends Node {
  readonly isWritten: boolean;
}

interface Target extends Node {
  readonly sources: readonly Source[];
}

interface Graph {
  readonly sources: readonly Source[];
  readonly targets: readonly Target[];
}

function graphOf({ databases, pipes, subscriptions, rates }: Survey): Graph {
  const now = currentRates(rates);
  const sources = new Map(
    databases.map((it): [string, Source] => {
      const key = databaseKey(it.model, it.name);
      const source = {
        name: it.name,
        href: regionsLink(it),
        kind: `${it.model} database · ${plural(it.regions.length, "region")}`,
        figure: now ? `${rate(now.get(key) ?? 0)} entries/s` : "",
        state: databaseState(it),
        isWritten: Boolean(now?.get(key)),
      };
      return [key, source];
    }),
  );
  const read = (reader: { dialect: string; databases: readonly string[] }): Source[] =>
    reader.databases.flatMap((name) => sources.get(databaseKey(reader.dialect, name)) ?? []);
  const targets = [
    ...pipes.map((pipe) => ({
      name: pipe.name,
      href: pipeLink(pipe),
      kind: `${pipe.dialect} pipe to ${pipe.consensus ? "a replica" : sinkOf(pipe)}`,
      figure: `${count(pipe.remainingEvents)} behind`,
      state: pipeState(pipe),
      sources: read(pipe),
    })),
    ...subscriptions.map((it) => ({
      name: it.group,
      href: subscriptionLink(it),
      kind: `group on ${it.topic}`,
      figure: `${count(it.lagEntries)} behind`,
      state: subscriptionState(it),
      sources: read(it),
    })),
  ];
  return { sources: [...sources.values()], targets };
}

/** What matches `filter` with its neighbours, and of those the most urgent that fit. */
function excerpt(graph: Graph, filter: string): Graph {
  const matches = ({ name }: Node): boolean =>
    name.toLowerCase().includes(filter.trim().toLowerCase());
  const targets = byUrgency(
    graph.targets.filter((it) => matches(it) || it.sources.some(matches)),
    ({ state }) => state,
  ).slice(0, NODES_MAX);
  const wanted = new Set([
    ...targets.flatMap((it) =>
      it.sources.filter((source) => matches(it) || matches(source)).slice(0, 1),
    ),
    ...graph.sources.filter((it) => matches(it) && it.state !== "Healthy"),
    ...targets.filter(matches).flatMap((it) => it.sources),
    ...graph.sources.filter(matches),
  ]);
  const shown = [...wanted].slice(0, NODES_MAX);
  const sources = graph.sources.filter((it) => shown.includes(it));
  // Each reader sits near the mean of its sources, which spares most crossings.
  const place = (target: Target): number => {
    const places = sources.flatMap((it, at) => (target.sources.includes(it) ? at : []));
    return places.length > 0 ? sum(places, Number) / places.length : NODES_MAX;
  };
  targets.sort((a, b) => place(a) - place(b) || a.href.localeCompare(b.href));
  return { sources, targets };
}

function Nodes(props: { label: string; nodes: readonly (Source | Target)[] }): JSX.Element {
  return (
    <ul aria-label={props.label}>
      {props.nodes.map((node) => (
        <li key={node.href}>
          <a className={`node ${toneOf(node.state)}`} href={node.href} title={node.name}>
            <strong>{node.name}</strong>
            <StateBadge state={node.state} />
            <span className="muted">{node.kind}</span>
            <span className="figure">{node.figure}</span>
            {"sources" in node && (
              <span className="from muted">
                from {some(node.sources.map(({ name }) => name)) || "no database yet"}
              </span>
            )}
          </a>
        </li>
      ))}
    </ul>
  );
}

/** Nodes share their column's height evenly, so an edge's ends follow from counts alone. */
function Edges({ sources, targets }: Graph): JSX.Element {
  const middle = (at: number, total: number): number => ((at + 0.5) / total) * 100;
  const edges = targets.flatMap((target, row) =>
    sources.map((source, at) => {
      if (!target.sources.includes(source)) return null;
      const [from, to] = [middle(at, sources.length), middle(row, targets.length)];
      const moves = source.isWritten && ["Healthy", "Behind", "Parked"].includes(target.state);
      return (
        <path
          key={source.href + target.href}
          className={`edge ${toneOf(target.state)} ${moves ? "moving" : ""}`}
          d={`M0 ${from} C50 ${from} 50 ${to} 100 ${to}`}
        />
      );
    }),
  );
  return (
    <div className="edges">
      <svg viewBox="0 0 100 100" preserveAspectRatio="none" aria-hidden="true">
        {edges}
      </svg>
    </div>
  );
}

export function Flow({ survey }: { survey: Survey }): JSX.Element {
  const [filter, setFilter] = useParam("flow");
  const all = graphOf(survey);
  const { sources, targets } = excerpt(all, filter);
  const isCut = sources.length < all.sources.length || targets.length < all.targets.length;
  const search = (
    <>
      <span className="muted">
        {count(sources.length)} of {plural(all.sources.length, "database")}, {count(targets.length)}{" "}
        of {plural(all.targets.length, "reader")}
      </span>
      <Search
        label="Find in the flow"
        value={filter}
        onChange={(it) => setFilter(it, { replace: true })}
      />
    </>
  );
  return (
    <Card title="Flow" actions={(isCut || filter) && search}>
      {sources.length + targets.length === 0 ? (
        <Empty title={filter ? "Nothing has such a name" : "Nothing to show"} />
      ) : (
        <div className="flow">
          <Nodes label="Databases" nodes={sources} />
          <Edges sources={sources} targets={targets} />
          {targets.length > 0 ? (
            <Nodes label="Pipes and groups" nodes={targets} />
          ) : (
            <p className="muted">No pipe or group that you can see reads this.</p>
          )}
        </div>
      )}
    </Card>
  );
}
