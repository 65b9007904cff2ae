/** TUMBLE and its kin, which put the columns of a window before those of each row. */
import { fail, quoted } from "../../core/errors.ts";
import { floorDivide } from "../../core/local-time.ts";
import type { Expression, Segments, TableFunction } from "../../core/statement/select.ts";
import type { DataType, Value } from "../../core/tablet.ts";
import { extremeOf } from "../aggregates/extremes.ts";
import { type Binder, bind } from "../expression/bind.ts";
import { adapt } from "../expression/literals.ts";
import { type Column, constant, newColumn, type Typed } from "../expression/typed.ts";
import { arithmetic, checkedInteger } from "../functions/arithmetic.ts";
import { callOf, constantArgument, eachRow, type Kind, requireKind } from "../functions/call.ts";
import { cast } from "../functions/cast.ts";
import { segmentNumbers } from "../functions/sequence.ts";
import { dateBin } from "../functions/time.ts";
import { assign, extend } from "../plan/build.ts";
import type { Plan, Window } from "../plan/plan.ts";
import { WHOLE_PARTITION } from "../windows/frames.ts";
import { overFrames, perPartition } from "../windows/functions.ts";
import { Binders } from "./binders.ts";
import { findField, noSuchColumn, type Scope, type Table } from "./scope.ts";
import { planWindow } from "./windows.ts";

/** The arguments after DATA, in the order in which they may be given without names. */
const SETTINGS: Readonly<Record<string, readonly string[]>> = {
  tumble: ["timecol", "size", "origin"],
  hop: ["timecol", "size", "slide", "origin"],
  cumulate: ["timecol", "size", "step", "origin"],
  session: ["timecol", "gap"],
  variation: ["col", "delta", "ignore_null"],
  capacity: ["size", "slide"],
};

export const TABLE_FUNCTIONS = Object.keys(SETTINGS);

class Settings {
  readonly #call: TableFunction;
  readonly #data: Table;
  readonly #binder: Binder;
  readonly #given = new Map<string, Expression>();

  constructor(call: TableFunction, data: Table, binder: Binder) {
    [this.#call, this.#data, this.#binder] = [call, data, binder];
    const known = SETTINGS[call.name];
    for (const [at, { name = null, value }] of call.settings.entries()) {
      const key = name ?? known[at];
      if (!known.includes(key) || this.#given.has(key))
        this.refuse(`takes DATA, ${known.join(", ").toUpperCase()}, each once`);
      this.#given.set(key, value);
    }
  }

  refuse(cause: string): never {
    fail("SQL_SEMANTIC", `${this.#call.name.toUpperCase()} ${cause}.`);
  }

  value(key: string, kind: Kind, fallback?: Value): Value {
    const given = this.#given.get(key);
    if (!given) return fallback ?? this.refuse(`needs ${key.toUpperCase()}`);
    const typed = bind(given, this.#binder);
    const what = key.toUpperCase();
    return constantArgument(
      what,
      requireKind(what, kind === "time" ? adapt(typed, "TIMESTAMP", this.#binder) : typed, kind),
    );
  }

  positive(key: string, fallback?: bigint): bigint {
    const value = BigInt(this.value(key, "integer", fallback) as bigint);
    return value > 0n ? value : this.refuse(`needs a ${key.toUpperCase()} above 0`);
  }

  column(key: string, fallback?: string): Column {
    const wanted = {
      qualifier: null,
      name: (this.value(key, "text", fallback) as string).toLowerCase(),
    };
    return (findField(this.#data.fields, wanted) ?? noSuchColumn(wanted)).column;
  }

  time(): Column {
    const column = this.column("timecol", "time");
    return column.type === "TIMESTAMP"
      ? column
      : this.refuse(`needs a TIMESTAMP for TIMECOL, and ${quoted(column.name)} is ${column.type}`);
  }

  origin(): bigint {
    return BigInt(this.value("origin", "time", 0n) as bigint);
  }
}

interface Windowed {
  readonly plan: Plan;
  readonly added: readonly (readonly [name: string, value: Typed])[];
}

function computed(
  name: string,
  type: DataType,
  args: readonly Typed[],
  compute: (...values: bigint[]) => bigint,
): Typed {
  return callOf(
    name,
    type,
    args,
    eachRow(type, (...values) => checkedInteger(compute(...values), type)),
  );
}

/** Repeats each row for every window of `size` that holds its `place`. Window k starts at `k·slide`. */
function hop(
  input: Plan,
  place: Typed,
  origin: bigint,
  size: bigint,
  slide: bigint,
  earliest?: bigint,
): { plan: Plan; index: Typed } {
  const first = (at: bigint): bigint => {
    const index = floorDivide(at - origin - size, slide) + 1n;
    return earliest !== undefined && index < earliest ? earliest : index;
  };
  const count = computed(
    "windows",
    "INT64",
    [place],
    (at) => floorDivide(at - origin, slide) - first(at) + 1n,
  );
  const ordinal = newColumn("ordinal", "INT64");
  return {
    plan: { kind: "repeat", input, count, ordinal },
    index: computed("window", "INT64", [place, ordinal], (at, nth) => first(at) + nth),
  };
}

function ofTimes(name: string, input: Plan, settings: Settings, binder: Binder): Windowed {
  const [time, size, origin] = [settings.time(), settings.positive("size"), settings.origin()];
  const spanning = (
    plan: Plan,
    start: Typed,
    end = arithmetic("+", start, constant("INT64", size), binder),
  ): Windowed => ({
    plan,
    added: [
      ["window_start", start],
      ["window_end", end],
    ],
  });
  if (name === "hop") {
    const slide = settings.positive("slide");
    const { plan, index } = hop(input, time, origin, size, slide);
    return spanning(
      plan,
      computed("start", "TIMESTAMP", [index], (at) => origin + at * slide),
    );
  }
  const start = dateBin(time, { interval: { months: 0, ticks: size }, origin }, binder);
  if (name === "tumble") return spanning(input, start);
  const step = settings.positive("step");
  if (size % step !== 0n) settings.refuse("needs a SIZE that is a multiple of STEP");
  const ordinal = newColumn("ordinal", "INT64");
  const count = computed(
    "windows",
    "INT64",
    [time, start],
    (at, from) => size / step - (at - from) / step,
  );
  const end = computed(
    "end",
    "TIMESTAMP",
    [time, start, ordinal],
    (at, from, nth) => from + ((at - from) / step + nth + 1n) * step,
  );
  return spanning({ kind: "repeat", input, count, ordinal }, start, end);
}

function ofSegments(
  call: TableFunction,
  input: Plan,
  settings: Settings,
  binder: Binder,
): Windowed {
  const partitionBy = call.partitionBy.map((key) => bind(key, binder));
  const written = call.orderBy.map(({ expression, ...direction }) => ({
    value: bind(expression, binder),
    ...direction,
  }));
  const byTime = binder.time ? [{ value: binder.time, descending: false, nullsFirst: false }] : [];
  const orderBy = written.length > 0 ? written : byTime;
  const index = newColumn("window_index", "INT64");
  const numbered = (segments: Segments, control: Typed): Plan =>
    planWindow(input, { partitionBy, orderBy }, [
      {
        column: index,
        function: perPartition(segmentNumbers(segments, control, true)),
        frame: WHOLE_PARTITION,
      },
    ]);
  const control: Expression = { kind: "time" };
  if (call.name === "variation") {
    const delta = Number(settings.value("delta", "number", 0));
    const ignoresNulls = settings.value("ignore_null", "boolean", 1) === 1;
    return {
      plan: numbered({ kind: "variation", control, delta, ignoresNulls }, settings.column("col")),
      added: [["window_index", index]],
    };
  }
  if (call.name === "capacity") {
    const size = settings.positive("size");
    const rows = numbered(
      { kind: "count", control, rows: 1, ignoresNulls: false },
      constant("BOOLEAN", 1),
    );
    const hopped = hop(rows, index, 0n, size, settings.positive("slide", size), 0n);
    return { plan: hopped.plan, added: [["window_index", hopped.index]] };
  }
  const time = settings.time();
  const sessions = numbered({ kind: "session", gap: settings.positive("gap") }, time);
  const ends: Window["calls"] = (["min", "max"] as const).map((which) => ({
    column: newColumn(`${which}(${time.name})`, "TIMESTAMP"),
    function: overFrames(extremeOf(time, which)),
    frame: WHOLE_PARTITION,
  }));
  // The rows are in the order of their partitions and sessions already.
  const keys = partitionBy.map((key) => assign(key));
  const plan: Window = {
    kind: "window",
    input: extend(sessions, keys),
    partitionBy: [...keys.map(([it]) => it), index],
    orderBy: [],
    calls: ends,
  };
  return {
    plan,
    added: [
      ["window_start", ends[0].column],
      ["window_end", cast(ends[1].column, "TIMESTAMP", binder)],
    ],
  };
}

export function planTableFunction(call: TableFunction, data: Table, scope: Scope): Table {
  const binders = new Binders(data.fields, scope);
  const binder = binders.binder("a table function", null);
  const settings = new Settings(call, data, binder);
  const isOfTimes = SETTINGS[call.name].includes("origin");
  const { plan, added } = isOfTimes
    ? ofTimes(call.name, data.plan, settings, binder)
    : ofSegments(call, data.plan, settings, binder);
  const assignments = added.map(([name, value]) => assign(value, name));
  const fields = added.map(([name], at) => ({
    name,
    heading: name,
    qualifier: null,
    column: assignments[at][0],
  }));
  return { plan: binders.finish(extend(plan, assignments)), fields: [...fields, ...data.fields] };
}
