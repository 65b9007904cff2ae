import type { JSX, ReactNode } from "react";
import { type State, type Trouble, toneOf } from "../health.ts";
import { Badge, Notice, Tag, type Tone } from "./layout.tsx";
import type { Column } from "./list.tsx";

export interface Figure {
  readonly label: string;
  readonly value: ReactNode;
  readonly tone?: Tone | false;
}

/** A page's key numbers, side by side. */
export function Figures({ figures }: { figures: readonly Figure[] }): JSX.Element {
  return (
    <dl className="figures">
      {figures.map(({ label, value, tone }) => (
        <div key={label} className={tone || undefined}>
          <dt>{label}</dt>
          <dd>{value}</dd>
        </div>
      ))}
    </dl>
  );
}

/** Labelled lines. One with no value is left out. */
export function Facts({ facts }: { facts: Readonly<Record<string, ReactNode>> }): JSX.Element {
  return (
    <dl className="facts">
      {Object.entries(facts)
        .filter(([, value]) => value)
        .map(([label, value]) => (
          <div key={label}>
            <dt>{label}</dt>
            <dd>{value}</dd>
          </div>
        ))}
    </dl>
  );
}

/** `share` is from 0 to 1, or beyond. */
export function Meter({ share, tone }: { share: number; tone: Tone }): JSX.Element {
  return (
    <span className={`meter ${tone}`}>
      <span>
        <span style={{ width: `${Math.min(100, 100 * share)}%` }} />
      </span>
      {Math.round(100 * share)}%
    </span>
  );
}

export function StateBadge({ state }: { state: State }): JSX.Element {
  return <Badge tone={toneOf(state)}>{state}</Badge>;
}

/** A link to a thing, with what tells it from its namesakes. */
export function Name(props: { href: string; name: string; tag?: string }): JSX.Element {
  return (
    <a className="name" href={props.href}>
      <strong>{props.name}</strong> {props.tag && <Tag>{props.tag}</Tag>}
    </a>
  );
}

export function stateColumn<Row>(
  stateOf: (row: Row) => State,
  troublesOf: (row: Row) => readonly Trouble[],
): Column<Row> {
  return {
    title: "State",
    value: stateOf,
    isFacet: true,
    cell: (row) => (
      <>
        <StateBadge state={stateOf(row)} />
        {troublesOf(row).map(({ state, cause }) => (
          <small key={state}>{cause}</small>
        ))}
      </>
    ),
  };
}

/** On a thing's own page, where a link to that page would lead nowhere. */
export function Troubles({ troubles }: { troubles: readonly Trouble[] }): JSX.Element {
  return (
    <>
      {troubles.map(({ state, cause, remedy: [title, href] }) => (
        <Notice
          key={state}
          tone={toneOf(state)}
          action={!location.hash.startsWith(href) && <a href={href}>{title}</a>}
        >
          <strong>{state}.</strong> {cause}
        </Notice>
      ))}
    </>
  );
}
