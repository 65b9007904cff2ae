/** The aggregates of a tree query, over all time, in windows or in segments. */
import { fail } from "../../core/errors.ts";
import { isComparison, partsOf } from "../../core/statement/expression.ts";
import type {
  Expression,
  FunctionCall,
  Keep,
  Segments,
  TreeSelect,
} from "../../core/statement/select.ts";
import { headingOf } from "../../formats/sql/print-expression.ts";
import type { Aggregate, AggregateFunction } from "../aggregates/accumulator.ts";
import { edgeOf } from "../aggregates/extremes.ts";
import { AGGREGATES, countRuns } from "../aggregates/index.ts";
import { countOf } from "../aggregates/sums.ts";
import { type Binder, bind, bindCondition } from "../expression/bind.ts";
import { type Column, constant, newColumn, TRUE, type Typed } from "../expression/typed.ts";
import { compare, isNull, not } from "../functions/comparison.ts";
import { segmentNumbers } from "../functions/sequence.ts";
import { assign, extend, filter, sort, where } from "../plan/build.ts";
import type { AggregateCall, Feed, Plan } from "../plan/plan.ts";
import { SeriesRows, type TreeScope } from "./rows.ts";
import { pathsIn } from "./series.ts";
import { isAggregate, type PooledCall } from "./wildcards.ts";

/** With single series in place of wildcards. */
export interface Clauses {
  readonly where: Expression | null;
  readonly groups: TreeSelect["groups"];
  readonly descending: boolean;
}

export interface Aggregated {
  readonly plan: Plan;
  /** Null without GROUP BY. */
  readonly time: Column | null;
  readonly endTime: Column | null;
}

/** These can make a value of a null, or go by the neighbouring rows. */
const NULL_SENSITIVE = [
  "is null",
  "is distinct",
  "and",
  "or",
  "between",
  "concat",
  "diff",
  "count_if",
  "count_time",
];

function keepOf(written: Expression | undefined): Keep | null {
  const [subject, count] = written?.kind === "operation" ? written.operands : [undefined, written];
  if (count?.kind !== "literal" || count.literal.kind !== "integer") return null;
  const rows = Number(count.literal.text);
  if (written?.kind !== "operation") return { operator: ">=", rows };
  return subject?.kind === "word" && isComparison(written.operator)
    ? { operator: written.operator, rows }
    : null;
}

function aggregateOf(call: FunctionCall, binder: Binder): Aggregate {
  const keep =
    call.name === "count_if" && call.operands.length === 2 ? keepOf(call.operands[1]) : null;
  if (keep) return countRuns([bind(call.operands[0], binder)], call, keep);
  const args =
    call.name === "count_if" ? [] : call.operands.map((operand) => bind(operand, binder));
  return (AGGREGATES.tree.get(call.name) as AggregateFunction)(args, call, binder);
}

export class TreeAggregation {
  readonly #scope: TreeScope;
  readonly #clauses: Clauses;
  readonly #isJoined: boolean;
  readonly #calls: AggregateCall[] = [];
  readonly #columns = new Map<string, Column>();
  /** By the devices that they read. */
  readonly #feeds = new Map<string, { rows: SeriesRows; targets: Feed["targets"][number][] }>();

  /** `all` are the expressions that will be bound. */
  constructor(scope: TreeScope, clauses: Clauses, all: readonly Expression[]) {
    this.#scope = scope;
    this.#clauses = clauses;
    const calls = all
      .flatMap((it) => partsOf(it))
      .filter(isAggregate)
      .flatMap((call) => call.members ?? call);
    const isByValues =
      (clauses.where && pathsIn(clauses.where).length > 0) ||
      (clauses.groups && clauses.groups.kind !== "time");
    this.#isJoined = Boolean(isByValues) || calls.some((call) => this.#seesOtherRows(call));
  }

  /** Whether its value can depend on rows in which only other series have a value. */
  #seesOtherRows(expression: Expression): boolean {
    return (
      pathsIn(expression).length === 0 ||
      partsOf(expression).some((part) => {
        const definition = part.kind === "path" && this.#scope.names.seriesOf(part.path).definition;
        if (definition) return this.#seesOtherRows(definition);
        return (
          part.kind === "case" ||
          NULL_SENSITIVE.includes(
            part.kind === "call" ? part.name : part.kind === "operation" ? part.operator : "",
          )
        );
      })
    );
  }

  /** Devices are read apart where that gives the same, so that their statistics can answer. */
  #feedOf(call: FunctionCall | null): { rows: SeriesRows; targets: Feed["targets"][number][] } {
    const devices =
      this.#isJoined || !call
        ? []
        : pathsIn(call).map((path) => this.#scope.names.seriesOf(path).device);
    const key = [...new Set(devices)].join();
    const feed = this.#feeds.get(key) ?? { rows: new SeriesRows(this.#scope), targets: [] };
    this.#feeds.set(key, feed);
    return feed;
  }

  #add(
    name: string,
    members: readonly { feed: { targets: Feed["targets"][number][] }; aggregate: Aggregate }[],
  ): Column {
    const [{ aggregate }] = members;
    const other = members.find((it) => it.aggregate.type !== aggregate.type);
    if (other)
      fail(
        "SQL_SEMANTIC",
        `${name} pools series of the types ${aggregate.type} and ${other.aggregate.type}.`,
      );
    for (const it of members)
      it.feed.targets.push({ call: this.#calls.length, args: it.aggregate.args });
    const column = newColumn(name, aggregate.type);
    this.#calls.push({ column, aggregate });
    return column;
  }

  columnOf(call: PooledCall): Column {
    const members = call.members ?? [call];
    // Headings alone do not tell `a - (b - c)` from `a - b - c`.
    const key = JSON.stringify(members, (_, value) =>
      typeof value === "bigint" ? String(value) : value,
    );
    const bound = (
      member: FunctionCall,
    ): { feed: { targets: Feed["targets"][number][] }; aggregate: Aggregate } => {
      const feed = this.#feedOf(member);
      return { feed, aggregate: aggregateOf(member, feed.rows.binder("another aggregate")) };
    };
    const column = this.#columns.get(key) ?? this.#add(headingOf(call), members.map(bound));
    this.#columns.set(key, column);
    return column;
  }

  /** For expressions over the aggregates. */
  binder(): Binder {
    const { precision, zone } = this.#scope.clock;
    const resolve = (part: Expression): Typed | undefined => {
      if (isAggregate(part)) return this.columnOf(part);
      if (part.kind !== "path" && part.kind !== "time") return undefined;
      fail(
        "SQL_SEMANTIC",
        `Raw series and aggregates cannot be used together, and ${headingOf(part)} is in no aggregate.`,
      );
    };
    return { precision, zone, dialect: "tree", resolve };
  }

  #inputOf(rows: SeriesRows): Plan {
    const { where: written } = this.#clauses;
    const condition = written ? bindCondition(written, rows.binder("WHERE"), "WHERE") : TRUE;
    return where(rows.plan(), condition);
  }

  #inSegments(segments: Segments): Aggregated {
    const feed = this.#feedOf(null);
    const { rows } = feed;
    const control =
      segments.kind === "session" ? rows.time : bind(segments.control, rows.binder("GROUP BY"));
    const [number, value] = assign(segmentNumbers(segments, control));
    const [time, endTime] = (["first", "last"] as const).map((edge) =>
      this.#add(`${edge}(time)`, [
        { feed, aggregate: edgeOf(rows.time, rows.time, rows.time, edge) },
      ]),
    );
    const size = this.#add("count(*)", [{ feed, aggregate: countOf(TRUE) }]);
    const input = filter(extend(this.#inputOf(rows), [[number, value]]), not(isNull(number)));
    const feeds = [{ input, keys: [number], targets: feed.targets }];
    const keep =
      segments.kind === "condition"
        ? segments.keep
        : segments.kind === "count"
          ? { operator: "=" as const, rows: segments.rows }
          : null;
    const isKept = keep
      ? compare(keep.operator, size, constant("INT64", BigInt(keep.rows)), this.#scope.clock)
      : TRUE;
    const plan = filter(
      { kind: "group", keys: [number], calls: this.#calls, feeds, isClustered: true },
      isKept,
    );
    return {
      plan: sort(
        plan,
        this.#clauses.descending ? [{ column: time, descending: true, nullsFirst: false }] : [],
      ),
      time,
      endTime,
    };
  }

  /** Once all expressions are bound. */
  plan(): Aggregated {
    const { groups, descending } = this.#clauses;
    if (groups && groups.kind !== "time") return this.#inSegments(groups);
    const calls = this.#calls;
    const feeds = Array.from(this.#feeds.values(), ({ rows, targets }) => ({
      input: this.#inputOf(rows),
      keys: groups ? [rows.time] : [],
      targets,
    }));
    if (!groups)
      return { plan: { kind: "group", keys: [], calls, feeds }, time: null, endTime: null };
    const [time, endTime] = [newColumn("time", "TIMESTAMP"), newColumn("__endTime", "TIMESTAMP")];
    return {
      plan: { kind: "time-windows", windows: groups, descending, time, endTime, calls, feeds },
      time,
      endTime,
    };
  }
}
