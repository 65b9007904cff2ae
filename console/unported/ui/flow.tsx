import type { JSX } from "react";
import { Badge, type Health } from "./layout.tsx";

export interface FlowNode {
  readonly id: string;
  readonly name: string;
  readonly href: string;
  readonly kind: string;
  readonly figures: string;
  readonly health: Health;
  readonly error: string | null;
}

export interface Source extends FlowNode {
  readonly isActive: boolean;
}

export interface Target extends FlowNode {
  readonly sources: readonly Source[];
}

/** Nodes share their column's height evenly, so an edge's ends follow from counts alone. */
function middle(at: number, count: number): number {
  return ((at + 0.5) / count) * 100;
}

function Nodes(props: { label: string; nodes: readonly (Source | Target)[] }): JSX.Element {
  return (
    <ul aria-label={props.label}>
      {props.nodes.map((node) => (
        <li key={node.id}>
          <a
            className={`node ${node.health.tone}`}
            href={node.href}
            title={node.error ?? node.name}
          >
            <strong>{node.name}</strong>
            <Badge {...node.health} />
            <span className={node.error ? "bad-text" : "muted"}>{node.error ?? node.kind}</span>
            <span className="figures">{node.figures}</span>
            {"sources" in node && (
              <span className="from muted">
                from {node.sources.map(({ name }) => name).join(", ") || "no database yet"}
              </span>
            )}
          </a>
        </li>
      ))}
    </ul>
  );
}

/** Databases on the left, and whoever reads them on the right. */
export function Flow(props: {
  sources: readonly Source[];
  targets: readonly Target[];
}): JSX.Element {
  const { sources } = props;
  // Each reader sits near the mean of its sources, which spares most crossings.
  const place = (target: Target): number =>
    target.sources.reduce((total, it) => total + sources.indexOf(it), 0) / target.sources.length;
  const rank = (target: Target): number => (target.sources.length ? place(target) : sources.length);
  const targets = props.targets.toSorted((a, b) => rank(a) - rank(b));
  const edges = targets.flatMap((target, at) =>
    target.sources.map((source) => {
      const [from, to] = [
        middle(sources.indexOf(source), sources.length),
        middle(at, targets.length),
      ];
      const { tone } = target.health;
      const moves = source.isActive && (tone === "good" || tone === "warn");
      return (
        <path
          key={source.id + target.id}
          className={`edge ${tone} ${moves ? "moving" : ""}`}
          d={`M0 ${from} C50 ${from} 50 ${to} 100 ${to}`}
        />
      );
    }),
  );
  return (
    <div className="flow">
      <Nodes label="Databases" nodes={sources} />
      <div className="edges">
        <svg viewBox="0 0 100 100" preserveAspectRatio="none" aria-hidden="true">
          {edges}
        </svg>
      </div>
      {targets.length > 0 ? (
        <Nodes label="Pipes and groups" nodes={targets} />
      ) : (
        <p className="empty">No pipe or group reads this data yet.</p>
      )}
    </div>
  );
}
