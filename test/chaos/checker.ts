/** Holds a history against a plain model: a map from cell to value. It does no I/O. */
import type { History, Point, Reader, Span, Store, Write } from "./history.ts";

export interface Violation {
  kind:
    | "lost"
    | "refused write appeared"
    | "invented"
    | "stale"
    | "revived"
    | "diverged"
    | "commit passed a gap"
    | "commit went back"
    | "dialects mixed"
    | "not quiet"
    | "wrong reply";
  where: string;
  detail: string;
}

type Finding = [kind: Violation["kind"], detail: string];

interface Expected {
  /** The last acknowledged point of each cell that has not been removed since. */
  survivors: Map<string, Point>;
  /** By `idOf`, for every point that was ever sent. */
  outcomes: Map<string, Write["outcome"]>;
}

const cellOf = ({ model, series, time }: Point): string => `${model} ${series} @${time}`;
const idOf = (point: Point): string => `${cellOf(point)} = ${point.value}`;
const byCell = (points: Point[]): Map<string, Point> =>
  new Map(points.map((point) => [cellOf(point), point]));

export function check(history: History): Violation[] {
  const expected = replay(history.changes);
  const at = (where: string, findings: Iterable<Finding>): Violation[] =>
    Array.from(findings, ([kind, detail]) => ({ kind, where, detail }));
  return [
    ...history.stores.flatMap((store) =>
      at(store.name, checkStore(store, history.stores[0], expected)),
    ),
    ...history.readers.flatMap((reader) =>
      at(reader.name, [...checkDeliveries(reader, expected), ...checkProgress(reader)]),
    ),
    ...history.unrest.flatMap((detail) => at("service", [["not quiet", detail]])),
    ...history.surprises.flatMap((detail) => at("service", [["wrong reply", detail]])),
  ];
}

function replay(changes: History["changes"]): Expected {
  const { survivors, outcomes }: Expected = { survivors: new Map(), outcomes: new Map() };
  for (const change of changes) {
    if (change.kind === "write") {
      for (const point of change.points) {
        outcomes.set(idOf(point), change.outcome);
        if (change.outcome === "acknowledged") survivors.set(cellOf(point), point);
      }
      continue;
    }
    for (const [cell, { series, time }] of survivors) {
      if (series.startsWith(change.prefix) && time >= change.from && time <= change.to)
        survivors.delete(cell);
    }
  }
  return { survivors, outcomes };
}

function* checkOrigins(points: Point[], { outcomes }: Expected): Generator<Finding> {
  for (const id of new Set(points.map(idOf))) {
    if (!outcomes.has(id)) yield ["invented", id];
    if (outcomes.get(id) === "refused") yield ["refused write appeared", id];
  }
}

function* checkStore(store: Store, source: Store, expected: Expected): Generator<Finding> {
  const { survivors, outcomes } = expected;
  const isCovered = ({ series }: Point): boolean => series.startsWith(store.prefix);
  const held = byCell(store.points);
  yield* checkOrigins(store.points, expected);
  for (const [cell, point] of survivors) {
    if (isCovered(point) && !held.has(cell)) yield ["lost", idOf(point)];
  }
  for (const [cell, point] of held) {
    if (outcomes.get(idOf(point)) !== "acknowledged") continue;
    const latest = survivors.get(cell);
    if (!latest) yield ["revived", idOf(point)];
    else if (latest.value !== point.value) yield ["stale", `${idOf(point)}, not ${latest.value}`];
  }
  // A write with no answer may have been stored or not, but everywhere alike.
  const undecided = (points: Point[]): Set<string> =>
    new Set(points.map(idOf).filter((id) => outcomes.get(id) === "unknown"));
  const [here, there] = [undecided(store.points), undecided(source.points.filter(isCovered))];
  for (const id of new Set([...here, ...there])) {
    if (here.has(id) !== there.has(id)) yield ["diverged", id];
  }
}

function* checkDeliveries(reader: Reader, expected: Expected): Generator<Finding> {
  const delivered = reader.events.flatMap((it) => (it.kind === "delivered" ? it.points : []));
  const seen = [...delivered, ...reader.parked.flatMap(({ points }) => points)];
  yield* checkOrigins(seen, expected);
  for (const point of seen) {
    if (point.model !== reader.model) yield ["dialects mixed", idOf(point)];
  }
  if (reader.owed === "nothing") return;

  const survivors = [...expected.survivors.values()].filter(({ model }) => model === reader.model);
  const owed =
    reader.owed === "survivors"
      ? survivors.map(idOf)
      : [...expected.outcomes].flatMap(([id, outcome]) =>
          outcome === "acknowledged" && id.startsWith(`${reader.model} `) ? id : [],
        );
  const ids = new Set(seen.map(idOf));
  for (const id of owed) if (!ids.has(id)) yield ["lost", id];
  if (!reader.ordered) return;

  const deliveredIds = new Set(delivered.map(idOf));
  const last = byCell(delivered);
  for (const point of survivors) {
    const value = last.get(cellOf(point))?.value;
    if (deliveredIds.has(idOf(point)) && value !== point.value)
      yield ["stale", `${cellOf(point)} = ${value}, not ${point.value}`];
  }
}

function* checkProgress({ events, parked }: Reader): Generator<Finding> {
  const settled = new Set<string>();
  const entriesOf = ({ region, first, last }: Span): string[] =>
    Array.from({ length: last - first + 1 }, (_, at) => `${region} ${first + at}`);
  const settle = (span: Span): void => {
    for (const entry of entriesOf(span)) settled.add(entry);
  };
  for (const { span } of parked) if (span) settle(span);
  // Also what is delivered only later: progress may not pass a message that is yet to come.
  const spans = events.flatMap((it) => (it.kind === "delivered" && it.span) || []);
  const reached = new Map<string, number>();
  for (const event of events) {
    if (event.kind === "committing") settle(event.span);
    if (event.kind !== "progress") continue;
    const { region, index } = event;
    const before = reached.get(region) ?? 0;
    if (index < before) yield ["commit went back", `region ${region}: ${before} to ${index}`];
    if (index <= before) continue;
    reached.set(region, index);
    for (const span of spans) {
      const isPassed = span.region === region && span.last > before && span.last <= index;
      if (isPassed && !entriesOf(span).some((entry) => settled.has(entry)))
        yield ["commit passed a gap", `region ${region}: at ${index} without ${span.last}`];
    }
  }
}
