/** OVER. */

import { fail, quoted } from "../../core/errors.ts";
import type {
  FrameBound,
  FunctionCall,
  SelectBlock,
  WindowSpecification,
} from "../../core/statement/select.ts";
import { AGGREGATES } from "../aggregates/index.ts";
import { type Binder, bind } from "../expression/bind.ts";
import { areAllSame, type Column, newColumn, type Typed } from "../expression/typed.ts";
import { constantArgument, requireKind } from "../functions/call.ts";
import { ascending } from "../order.ts";
import { assign, extend, sort } from "../plan/build.ts";
import type { Plan, Window } from "../plan/plan.ts";
import { isNumeric } from "../types.ts";
import { type Frame, type Offset, UP_TO_PEERS } from "../windows/frames.ts";
import { overFrames, WINDOW_FUNCTIONS } from "../windows/functions.ts";
import { bindAggregate } from "./groups.ts";
import { countRelation, type Scope } from "./scope.ts";

interface Arrangement {
  readonly partitionBy: readonly Typed[];
  readonly orderBy: readonly {
    readonly value: Typed;
    readonly descending: boolean;
    readonly nullsFirst: boolean;
  }[];
}

export function planWindow(input: Plan, arrangement: Arrangement, calls: Window["calls"]): Plan {
  const parts = arrangement.partitionBy.map((value) => assign(value));
  const values = arrangement.orderBy.map(({ value }) => assign(value));
  const partitionBy = parts.map(([column]) => column);
  const orderBy = arrangement.orderBy.map(({ descending, nullsFirst }, at) => ({
    column: values[at][0],
    descending,
    nullsFirst,
  }));
  const sorted = sort(extend(input, [...parts, ...values]), [
    ...partitionBy.map(ascending),
    ...orderBy,
  ]);
  return { kind: "window", input: sorted, partitionBy, orderBy, calls };
}

function areAlike(a: Arrangement, b: Arrangement): boolean {
  const directions = ({ orderBy }: Arrangement): string =>
    orderBy.map((key) => [key.descending, key.nullsFirst]).join();
  const values = ({ orderBy }: Arrangement): Typed[] => orderBy.map(({ value }) => value);
  return (
    areAllSame(a.partitionBy, b.partitionBy) &&
    areAllSame(values(a), values(b)) &&
    directions(a) === directions(b)
  );
}

function offsetOf(
  { sign, offset }: FrameBound,
  unit: Frame["unit"],
  { orderBy }: Arrangement,
  binder: Binder,
): Offset {
  if (!offset) return sign === 0 ? 0 : null;
  const what = "A frame's offset";
  const value = constantArgument(
    what,
    requireKind(what, bind(offset, binder), unit === "range" ? "number" : "integer"),
  ) as number | bigint;
  if (!(value >= 0)) fail("SQL_SEMANTIC", `${what} cannot be ${value}.`);
  const type = orderBy.length === 1 ? orderBy[0].value.type : null;
  if (unit === "range" && !(type && (isNumeric(type) || type === "TIMESTAMP"))) {
    fail("SQL_SEMANTIC", "RANGE with an offset needs one ORDER BY key that is a number or a time.");
  }
  const exact = Number.isInteger(value) ? BigInt(value) : value;
  return sign < 0 ? -exact : exact;
}

/** The window functions of one SELECT. */
export class Windows {
  readonly #named = new Map<string, WindowSpecification>();
  readonly #all: { arrangement: Arrangement; calls: Window["calls"][number][] }[] = [];

  readonly #scope: Scope;

  constructor(named: SelectBlock["windows"], scope: Scope) {
    this.#scope = scope;
    for (const [name, window] of named) this.#named.set(name, this.#resolve(window));
  }

  #resolve(window: WindowSpecification): WindowSpecification {
    if (window.base === null) return window;
    const base =
      this.#named.get(window.base) ??
      fail("SQL_SEMANTIC", `No WINDOW is named ${quoted(window.base)}.`);
    if (window.partitionBy.length > 0 || (window.orderBy.length > 0 && base.orderBy.length > 0)) {
      fail(
        "SQL_SEMANTIC",
        `A window that extends ${quoted(window.base)} cannot replace its PARTITION BY or ORDER BY.`,
      );
    }
    return {
      ...base,
      orderBy: [...base.orderBy, ...window.orderBy],
      frame: window.frame ?? base.frame,
    };
  }

  add(call: FunctionCall, binder: Binder): Column {
    const {
      partitionBy,
      orderBy,
      frame: written,
    } = this.#resolve(
      call.over ??
        fail(
          "SQL_SEMANTIC",
          `${call.written}() needs OVER in the table dialect.${/^(first|last)_value$/.test(call.name) ? " The aggregates are first() and last()." : ""}`,
        ),
    );
    const arrangement: Arrangement = {
      partitionBy: partitionBy.map((key) => bind(key, binder)),
      orderBy: orderBy.map(({ expression, ...direction }) => ({
        value: bind(expression, binder),
        ...direction,
      })),
    };
    const frame: Frame = written
      ? {
          unit: written.unit,
          start: offsetOf(written.start, written.unit, arrangement, binder),
          end: offsetOf(written.end, written.unit, arrangement, binder),
        }
      : UP_TO_PEERS;
    const define = WINDOW_FUNCTIONS.get(call.name);
    if (!define && !AGGREGATES.table.has(call.name)) {
      fail(
        "SQL_SEMANTIC",
        `${quoted(call.written)} is neither an aggregate nor a window function.`,
      );
    }
    const made = define
      ? define(
          call.operands.map((it) => bind(it, binder)),
          call,
          binder,
        )
      : overFrames(bindAggregate(call, binder));
    const column = newColumn(`${call.name}()`, made.type);
    const known = this.#all.find((it) => areAlike(it.arrangement, arrangement));
    if (!known) countRelation(this.#scope);
    if (known) known.calls.push({ column, function: made, frame });
    else this.#all.push({ arrangement, calls: [{ column, function: made, frame }] });
    return column;
  }

  /** `regroup` restates an expression over the groups, where the query has any. */
  plan(input: Plan, regroup: (typed: Typed) => Typed): Plan {
    return this.#all.reduce((plan, { arrangement: { partitionBy, orderBy }, calls }) => {
      const arrangement = {
        partitionBy: partitionBy.map(regroup),
        orderBy: orderBy.map((key) => ({ ...key, value: regroup(key.value) })),
      };
      return planWindow(
        plan,
        arrangement,
        calls.map((it) => ({
          ...it,
          function: { ...it.function, args: it.function.args.map(regroup) },
        })),
      );
    }, input);
  }
}
