/** GROUP BY and the aggregates of one SELECT. */
import { fail, quoted } from "../../core/errors.ts";
import type { Expression, FunctionCall } from "../../core/statement/select.ts";
import type { Aggregate, AggregateFunction } from "../aggregates/accumulator.ts";
import { distinct } from "../aggregates/frequencies.ts";
import { AGGREGATES } from "../aggregates/index.ts";
import { type Binder, bind } from "../expression/bind.ts";
import { describe } from "../expression/describe.ts";
import {
  areAllSame,
  areSame,
  type Column,
  newColumn,
  rewrite,
  TRUE,
  type Typed,
} from "../expression/typed.ts";
import { type Bins, binArguments } from "../functions/time.ts";
import { ascending } from "../order.ts";
import { assign, group, sort } from "../plan/build.ts";
import type { AggregateCall, Assignment, Plan } from "../plan/plan.ts";
import type { Field } from "./scope.ts";

function argumentsOf({ name, operands }: FunctionCall, binder: Binder): Typed[] {
  const countsRows = name === "count" && operands.every(({ kind }) => kind === "word");
  return countsRows ? [TRUE] : operands.map((operand) => bind(operand, binder));
}

function aggregateOf(call: FunctionCall, args: readonly Typed[], binder: Binder): Aggregate {
  const time = binder.ownTime?.(args.at(-1) ?? TRUE) ?? binder.time;
  const define = AGGREGATES.table.get(call.name) as AggregateFunction;
  const aggregate = define(args, call, { ...binder, time });
  return call.isDistinct ? distinct(aggregate, args.length) : aggregate;
}

export function bindAggregate(call: FunctionCall, binder: Binder): Aggregate {
  return aggregateOf(call, argumentsOf(call, binder), binder);
}

export class Groups {
  readonly #binder: Binder;
  readonly #ungrouped: Set<number>;
  readonly #keys: Assignment[] = [];
  readonly #calls: (AggregateCall & { readonly label: string; readonly args: readonly Typed[] })[] =
    [];
  #gaps: { readonly key: Column; readonly time: Column; readonly bins: Bins } | undefined;

  /** `binder` is that of the rows before they are grouped, which have `fields`. */
  constructor(binder: Binder, fields: readonly Field[]) {
    this.#binder = binder;
    this.#ungrouped = new Set(fields.map(({ column }) => column.id));
  }

  get isEmpty(): boolean {
    return this.#keys.length + this.#calls.length === 0;
  }

  addKey(expression: Expression): void {
    const value = bind(expression, this.#binder);
    if (this.#keys.some(([, known]) => areSame(known, value))) return;
    const [key] = this.#keys[this.#keys.push(assign(value)) - 1];
    this.#ungrouped.delete(key.id);
    if (expression.kind !== "call" || expression.name !== "date_bin_gapfill") return;
    const [width, ...rest] = expression.operands;
    const call = {
      ...expression,
      interval: width.kind === "duration" ? width.duration : undefined,
    };
    const { time, bins } = binArguments(
      rest.map((it) => bind(it, this.#binder)),
      call,
      this.#binder,
    );
    if (this.#gaps || time.kind !== "column") {
      fail("SQL_SEMANTIC", "date_bin_gapfill() can be a GROUP BY key once, and of a plain column.");
    }
    this.#gaps = { key, time, bins };
  }

  addCall(call: FunctionCall): Column {
    const args = argumentsOf(call, this.#binder);
    const label = `${call.name}(${call.isDistinct ? "DISTINCT " : ""}`;
    const known = this.#calls.find((it) => it.label === label && areAllSame(it.args, args));
    if (known) return known.column;
    const aggregate = aggregateOf(call, args, this.#binder);
    const column = newColumn(
      `${label}${args[0] === TRUE ? "*" : args.map(describe).join(", ")})`,
      aggregate.type,
    );
    this.#calls.push({ column, aggregate, label, args });
    return column;
  }

  /** An expression of the rows, restated over the groups. */
  regroup(typed: Typed): Typed {
    return rewrite(typed, (part) => {
      if (part.kind === "call") return this.#keys.find(([, value]) => areSame(value, part))?.[0];
      if (part.kind === "constant" || !this.#ungrouped.has(part.id)) return part;
      fail("SQL_SEMANTIC", `${quoted(part.name)} must be in GROUP BY or within an aggregate.`);
    });
  }

  plan(input: Plan): Plan {
    return group(input, this.#keys, this.#calls);
  }

  /** `condition` is that of WHERE, which gives the range. */
  fillGaps(input: Plan, condition: Typed): Plan {
    if (!this.#gaps) return input;
    const { key, time, bins } = this.#gaps;
    const groups = this.#keys.map(([column]) => column).filter((column) => column !== key);
    return {
      kind: "gap-fill",
      input: sort(input, [...groups, key].map(ascending)),
      time: key,
      groups,
      bins,
      within: { condition, time },
    };
  }
}
