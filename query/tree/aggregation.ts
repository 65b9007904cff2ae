/** The aggregates of a tree query, over all time, in windows or in segments. */

import { fail } from "../../core/errors.ts";
import { POOLED_DEVICES_MAX } from "../../core/limits.ts";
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
import { STEP_FUNCTIONS, segmentNumbers } from "../functions/sequence.ts";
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

/** A plan takes a few KiB, and LEVEL can pool a whole fleet. Further feeds are planned in their turn. */
const PLANNED_FEEDS_MAX = 1024;

interface GrowingFeed {
  readonly rows: SeriesRows;
  readonly targets: Feed["targets"][number][];
}

export class TreeAggregation {
  readonly #scope: TreeScope;
  readonly #clauses: Clauses;
  readonly #isJoined: boolean;
  readonly #calls: AggregateCall[] = [];
  readonly #columns = new Map<string, Column>();
  /** By the devices that they read. */
  readonly #feeds = new Map<string, GrowingFeed>();
  readonly #later = new Map<string, (readonly [call: number, member: FunctionCall])[]>();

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
        if (part.kind === "operation") return NULL_SENSITIVE.includes(part.operator);
        if (part.kind !== "call") return part.kind === "case";
        return NULL_SENSITIVE.includes(part.name) || Object.hasOwn(STEP_FUNCTIONS, part.name);
      })
    );
  }

  /** Devices are read apart where that gives the same, so that their statistics can answer. */
  #feedKeyOf(member: FunctionCall): string {
    const paths = this.#isJoined ? [] : pathsIn(member);
    return [...new Set(paths.map((path) => this.#scope.names.seriesOf(path).device))].join();
  }

  #newFeed(): GrowingFeed {
    return { rows: new SeriesRows(this.#scope), targets: [] };
  }

  #addCall(name: string, aggregate: Aggregate): Column {
    const column = newColumn(name, aggregate.type);
    this.#calls.push({ column, aggregate });
    return column;
  }

  #bindInto({ rows, targets }: GrowingFeed, call: number, member: FunctionCall): Aggregate {
    const aggregate = aggregateOf(member, rows.binder("another aggregate"));
    targets.push({ call, args: aggregate.args });
    return aggregate;
  }

  #addMember(call: number, member: FunctionCall): Aggregate {
    const key = this.#feedKeyOf(member);
    const feed = this.#feeds.get(key) ?? this.#newFeed();
    if (this.#feeds.size < PLANNED_FEEDS_MAX) this.#feeds.set(key, feed);
    else if (!this.#feeds.has(key))
      this.#later.set(key, [...(this.#later.get(key) ?? []), [call, member]]);
    if (this.#feeds.size + this.#later.size > POOLED_DEVICES_MAX) {
      fail(
        "TOO_LARGE",
        `A query pools at most ${POOLED_DEVICES_MAX} devices. Narrow its paths, or use ALIGN BY DEVICE.`,
      );
    }
    return this.#bindInto(feed, call, member);
  }

  #pool(name: string, [first, ...others]: readonly FunctionCall[]): Column {
    const call = this.#calls.length;
    const aggregate = this.#addMember(call, first);
    for (const member of others) {
      const { type } = this.#addMember(call, member);
      if (type !== aggregate.type)
        fail("SQL_SEMANTIC", `${name} pools series of the types ${aggregate.type} and ${type}.`);
    }
    return this.#addCall(name, aggregate);
  }

  columnOf(call: PooledCall): Column {
    const { members = [call] } = call;
    // Headings alone do not tell `a - (b - c)` from `a - b - c`. No two pools share a first member.
    const key = JSON.stringify([headingOf(call), members[0]], (_, value) =>
      typeof value === "bigint" ? String(value) : value,
    );
    const column = this.#columns.get(key) ?? this.#pool(headingOf(call), members);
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
    const feed = this.#feeds.get("") ?? this.#newFeed();
    const { rows } = feed;
    const control =
      segments.kind === "session" ? rows.time : bind(segments.control, rows.binder("GROUP BY"));
    const [number, value] = assign(segmentNumbers(segments, control));
    const add = (name: string, aggregate: Aggregate): Column => {
      feed.targets.push({ call: this.#calls.length, args: aggregate.args });
      return this.#addCall(name, aggregate);
    };
    const [time, endTime] = (["first", "last"] as const).map((edge) =>
      add(`${edge}(time)`, edgeOf(rows.time, rows.time, rows.time, edge)),
    );
    const size = add("count(*)", countOf(TRUE));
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
    const finish = ({ rows, targets }: GrowingFeed): Feed => ({
      input: this.#inputOf(rows),
      keys: groups ? [rows.time] : [],
      targets,
    });
    const feeds = Array.from(this.#feeds.values(), finish);
    const laterFeeds = Array.from(this.#later.values(), (members) => (): Feed => {
      const feed = this.#newFeed();
      for (const [call, member] of members) this.#bindInto(feed, call, member);
      return finish(feed);
    });
    if (!groups)
      return {
        plan: { kind: "group", keys: [], calls, feeds, laterFeeds },
        time: null,
        endTime: null,
      };
    const [time, endTime] = [newColumn("time", "TIMESTAMP"), newColumn("__endTime", "TIMESTAMP")];
    return {
      plan: {
        kind: "time-windows",
        windows: groups,
        descending,
        time,
        endTime,
        calls,
        feeds,
        laterFeeds,
      },
      time,
      endTime,
    };
  }
}
