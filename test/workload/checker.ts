/** Holds a history against the model. It does no I/O. */
import type { History, Point, Reader, Span, Store } from "./history.ts";
import { cellOf, Expected, Grid, idOf, isClaimed } from "./model.ts";

import { SHARED } from "./plan.ts";

export interface Violation {
  kind:
    | "lost"
    | "refused write appeared"
    | "invented"
    | "stale"
    | "stored twice"
    | "overtaken"
    | "revived"
    | "diverged"
    | "not selected"
    | "commit passed a gap"
    | "commit went back"
    | "dialects mixed"
    | "not quiet"
    | "wrong reply";
  where: string;
  detail: string;
}

type Finding = [kind: Violation["kind"], detail: string];

export function check(history: History): Violation[] {
  const violations: Violation[] = [];
  const note = (where: string, findings: Iterable<Finding>): void => {
    for (const [kind, detail] of findings) violations.push({ kind, where, detail });
  };
  const expected = new Expected();
  for (const change of history.changes) {
    if (change.kind === "read") note(change.name, checkStore(change, expected));
    else expected.apply(change);
  }
  for (const store of history.stores) {
    note(store.name, checkStore(store, expected));
    note(store.name, checkAgreement(store, history.stores[0], expected));
  }
  for (const reader of history.readers) {
    note(reader.name, checkDeliveries(reader, expected));
    if (reader.ordered) note(reader.name, checkOrder(reader, expected));
    if (reader.ordered) note(reader.name, checkHandover(reader));
    note(reader.name, checkVersions(reader, expected));
    note(reader.name, checkStoredOnce(reader));
    note(reader.name, checkProgress(reader));
    note(reader.name, checkCommits(reader));
  }
  for (const detail of history.unrest) note("service", [["not quiet", detail]]);
  for (const detail of history.surprises) note("service", [["wrong reply", detail]]);
  return violations;
}

function* checkOrigins(points: Point[], { outcomes }: Expected): Generator<Finding> {
  for (const id of new Set(points.map(idOf))) {
    if (!outcomes.has(id)) yield ["invented", id];
    if (outcomes.get(id) === "refused") yield ["refused write appeared", id];
  }
}

const covers = ({ models, prefix }: Store, { model, series }: Point): boolean =>
  models.includes(model) && series.startsWith(prefix);

function* checkStore(store: Store, expected: Expected): Generator<Finding> {
  const { survivors, outcomes } = expected;
  const held = new Grid().write(store.points);
  yield* checkOrigins(store.points, expected);
  for (const [cell, point] of survivors) {
    if (covers(store, point) && !held.has(cell)) yield ["lost", idOf(point)];
  }
  for (const [cell, point] of held) {
    if (!store.models.includes(point.model)) yield ["dialects mixed", idOf(point)];
    if (outcomes.get(idOf(point)) !== "acknowledged") continue;
    const latest = survivors.get(cell);
    if (!latest) yield ["revived", idOf(point)];
    else if (latest.value !== point.value) yield ["stale", `${idOf(point)}, not ${latest.value}`];
  }
}

/** A write with no answer may have been stored or not, but everywhere alike. */
function* checkAgreement(store: Store, source: Store, expected: Expected): Generator<Finding> {
  const undecided = ({ points }: Store): Set<string> =>
    new Set(
      points
        .filter((point) => covers(store, point))
        .map(idOf)
        .filter((id) => expected.outcomes.get(id) === "unknown"),
    );
  const [here, there] = [undecided(store), undecided(source)];
  for (const id of new Set([...here, ...there])) {
    if (here.has(id) !== there.has(id)) yield ["diverged", id];
  }
}

const deliveredTo = ({ events }: Reader): Point[] =>
  events.flatMap((it) => (it.kind === "delivered" ? it.points : []));

const owedOf = (reader: Reader, claims: Reader["writes"], points: Iterable<Point>): Point[] =>
  [...points].filter((point) => point.model === reader.model && isClaimed(claims, point));

function* checkDeliveries(reader: Reader, expected: Expected): Generator<Finding> {
  const delivered = deliveredTo(reader);
  const seen = [...delivered, ...reader.parked.flatMap(({ points }) => points)];
  yield* checkOrigins(seen, expected);
  for (const point of seen) {
    const isAcknowledged = expected.outcomes.get(idOf(point)) === "acknowledged";
    if (point.model !== reader.model) yield ["dialects mixed", idOf(point)];
    else if (isAcknowledged && isClaimed(reader.barred, point)) yield ["not selected", idOf(point)];
  }
  const missing = (owed: Point[], got: Point[]): string[] => {
    const ids = new Set(got.map(idOf));
    return owed.map(idOf).filter((id) => !ids.has(id));
  };
  const lost = new Set([
    ...missing(owedOf(reader, reader.writes, expected.acknowledged), seen),
    ...missing(owedOf(reader, reader.survivors, expected.survivors.values()), delivered),
  ]);
  for (const id of lost) yield ["lost", id];
}

function* checkOrder(reader: Reader, { survivors, deleted }: Expected): Generator<Finding> {
  const held = new Grid();
  const homes = new Map<Point, string | undefined>();
  for (const event of reader.events) {
    if (event.kind !== "delivered") continue;
    const taken = (event.deleted ?? []).flatMap((cells) => held.remove(cells));
    held.write(taken.filter((point) => homes.get(point) !== event.region));
    held.write(event.points);
    for (const point of event.points) homes.set(point, event.region);
  }
  const deliveredIds = new Set(deliveredTo(reader).map(idOf));
  for (const point of owedOf(reader, reader.survivors, survivors.values())) {
    const value = held.get(cellOf(point))?.value;
    if (deliveredIds.has(idOf(point)) && value !== point.value)
      yield ["stale", `${cellOf(point)} = ${value ?? "nothing"}, not ${point.value}`];
  }
  if (!reader.takesDeletions) return;
  for (const point of owedOf(reader, reader.survivors, deleted.values())) {
    if (held.get(cellOf(point))?.value === point.value) yield ["revived", idOf(point)];
  }
}

/** A device moves only to a region with a greater number, so nothing new of it may follow from a lesser. */
function* checkHandover({ events, parked }: Reader): Generator<Finding> {
  const known = new Set(parked.flatMap(({ points }) => points.map(idOf)));
  const reached = new Map<string, number>();
  for (const event of events) {
    if (event.kind === "seeking") reached.clear();
    if (event.kind !== "delivered" || !event.span) continue;
    const [database, number] = event.span.region.split("-").map(Number);
    for (const point of event.points.filter((it) => !known.has(idOf(it)))) {
      const series = `${database} ${point.series}`;
      if (number < (reached.get(series) ?? 0)) yield ["overtaken", idOf(point)];
      else reached.set(series, number);
      known.add(idOf(point));
    }
  }
}

/** Settling by version must leave a cell's last value, also when its device has moved to another region. */
function* checkVersions({ events, model }: Reader, { survivors }: Expected): Generator<Finding> {
  const settled = new Map<string, { version: string; value: number }>();
  const delivered = new Set<string>();
  for (const event of events) {
    if (event.kind !== "delivered" || event.version === undefined) continue;
    // A database that is made again has versions of its own.
    for (const point of event.points.filter((it) => it.series.startsWith(SHARED[model]))) {
      delivered.add(idOf(point));
      if (event.version >= (settled.get(cellOf(point))?.version ?? ""))
        settled.set(cellOf(point), { version: event.version, value: point.value });
    }
  }
  for (const [cell, { value }] of settled) {
    const last = survivors.get(cell);
    if (last && last.value !== value && delivered.has(idOf(last)))
      yield ["stale", `${cell} = ${value} by its version, not ${last.value}`];
  }
}

/** A write is in one region's log, however often it was sent, and wherever its device has gone since. */
function* checkStoredOnce({ events }: Reader): Generator<Finding> {
  const homes = new Map<string, string>();
  for (const event of events) {
    if (event.kind !== "delivered" || !event.span) continue;
    const { region } = event.span;
    for (const id of event.points.map(idOf)) {
      const home = homes.get(id) ?? region;
      if (home !== region) yield ["stored twice", `${id} in ${home} and ${region}`];
      homes.set(id, home);
    }
  }
}

function* checkProgress({ events, parked }: Reader): Generator<Finding> {
  const entriesOf = ({ region, first, last }: Span): string[] =>
    Array.from({ length: last - first + 1 }, (_, at) => `${region} ${first + at}`);
  const everParked = parked.flatMap(({ span }) => (span ? entriesOf(span) : []));
  // Also what is delivered only later: progress may not pass a message that is yet to come.
  const spans = events.flatMap((it) => (it.kind === "delivered" && it.span) || []);
  let settled = new Set(everParked);
  let hasSought = false;
  const reached = new Map<string, number>();
  for (const event of events) {
    if (event.kind === "committing") for (const entry of entriesOf(event.span)) settled.add(entry);
    if (event.kind === "seeking") {
      // Wherever it leads, all that follows must be committed anew.
      settled = new Set(everParked);
      reached.clear();
      hasSought = true;
    }
    if (event.kind === "backfilling" && event.index >= event.firstKept)
      yield ["commit passed a gap", `region ${event.region}: at ${event.index} amid its history`];
    if (event.kind !== "progress") continue;
    const { region, index } = event;
    const before = reached.get(region) ?? (hasSought ? index : 0);
    if (index < before) yield ["commit went back", `region ${region}: ${before} to ${index}`];
    reached.set(region, Math.max(index, before));
    for (const span of index > before ? spans : []) {
      const isPassed = span.region === region && span.last > before && span.last <= index;
      if (isPassed && !entriesOf(span).some((entry) => settled.has(entry)))
        yield ["commit passed a gap", `region ${region}: at ${index} without ${span.last}`];
    }
  }
}

/** Each consumer by itself, since another's reply may have been on its way at the commit. */
function* checkCommits({ events }: Reader): Generator<Finding> {
  const committed = new Set<string>();
  for (const event of events) {
    if (event.kind === "seeking") return;
    if ((event.kind !== "committed" && event.kind !== "delivered") || !event.span) continue;
    const { region, first, last, version = "" } = event.span;
    const message = `region ${region}: ${first} to ${last}${version && ` (${version})`}, for ${event.consumer}`;
    if (event.kind === "committed") committed.add(message);
    else if (committed.has(message)) yield ["commit went back", `${message}, came again`];
  }
}
