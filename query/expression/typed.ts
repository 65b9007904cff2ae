/** The one expression tree of both dialects, with names resolved and types settled. */
import { HeadraceError } from "../../core/errors.ts";
import type { Literal } from "../../core/statement/select.ts";
import type { DataType } from "../../core/tablet.ts";
import { type Cell, cellOf, constantVector, type Vector } from "../batch.ts";
import { keyOfCell } from "../order.ts";

/** A column of some operator's rows. Its id is the same wherever in the plan it is used. */
export interface Column {
  readonly kind: "column";
  readonly type: DataType;
  readonly id: number;
  /** For plans and messages. */
  readonly name: string;
}

export interface Constant {
  readonly kind: "constant";
  readonly type: DataType;
  readonly value: Cell;
  /** Present while it may still take on the type of what it meets. */
  readonly literal?: Literal;
}

export type Kernel = (args: readonly Vector[], length: number) => Vector;

export interface Call {
  readonly kind: "call";
  readonly type: DataType;
  /** Calls that agree in this, their type, `detail` and their arguments give the same values. */
  readonly name: string;
  /** Settings that are not among the arguments. */
  readonly detail?: string;
  readonly args: readonly Typed[];
  /** Made anew for each run over the rows. Absent for AND, OR and CASE, which skip arguments. */
  readonly kernel?: () => Kernel;
  /** A row's value depends on the rows before it. */
  readonly isOrdered?: boolean;
  /** It never falls when its first argument rises. */
  readonly isRising?: boolean;
  /** The list of an IN, nulls included. */
  readonly members?: readonly Cell[];
}

export type Typed = Column | Constant | Call;

let lastId = 0;

export function newColumn(name: string, type: DataType): Column {
  return { kind: "column", type, id: ++lastId, name };
}

export function constant(type: DataType, value: Cell): Constant {
  return { kind: "constant", type, value };
}

export const TRUE = constant("BOOLEAN", 1);
export const FALSE = constant("BOOLEAN", 0);
/** It has no type of its own, and takes that of what it meets. */
export const NULL: Constant = {
  ...constant("STRING", null),
  literal: { kind: "null", text: "null" },
};

/** A value that is the same for all rows, and is known only when the operator starts. */
export function outerValue(column: Column): Call {
  return {
    kind: "call",
    type: column.type,
    name: "outer",
    args: [column],
    kernel:
      () =>
      ([value]) =>
        value,
  };
}

/** Whether it is a constant, or will be one when its operator starts. */
export function isFixed(typed: Typed): boolean {
  if (typed.kind !== "call") return typed.kind === "constant";
  return typed.name === "outer" || (!typed.isOrdered && typed.args.every(isFixed));
}

export function isNullLiteral(typed: Typed): boolean {
  return typed.kind === "constant" && typed.literal?.kind === "null";
}

export function isTrue(typed: Typed): boolean {
  return typed.kind === "constant" && typed.value === 1;
}

/** A condition that is false or null for every row. */
export function isNever(typed: Typed): boolean {
  return typed.kind === "constant" && typed.value !== 1;
}

export function logic(name: "and" | "or", terms: readonly Typed[]): Typed {
  const [neutral, decisive] = name === "and" ? [TRUE, FALSE] : [FALSE, TRUE];
  const is = (term: Typed, { value }: Constant): boolean =>
    term.kind === "constant" && term.value === value;
  const args = terms
    .flatMap((term) => (term.kind === "call" && term.name === name ? term.args : term))
    .filter((term) => !is(term, neutral));
  if (args.some((term) => is(term, decisive))) return decisive;
  if (args.length === 0) return neutral;
  if (args.length === 1 || args.every(({ kind }) => kind === "constant")) return args[0];
  return { kind: "call", type: "BOOLEAN", name, args };
}

export function conjunctsOf(condition: Typed): readonly Typed[] {
  if (condition.kind === "call" && condition.name === "and") return condition.args;
  return isTrue(condition) ? [] : [condition];
}

/** Computes a call of constants now. One that fails is left, since no row may ever reach it. */
export function fold(call: Call): Typed {
  const { name, args, kernel, type } = call;
  if (name === "and" || name === "or") return logic(name, args);
  if (!kernel || call.isOrdered || !args.every((arg) => arg.kind === "constant")) return call;
  try {
    const vectors = args.map((arg) => constantVector(arg.type, arg.value));
    return constant(type, cellOf(kernel()(vectors, 1), 0));
  } catch (error) {
    if (error instanceof HeadraceError) return call;
    throw error;
  }
}

/** A folded copy in which `replace` has had its say on each part, outer ones first. */
export function rewrite(typed: Typed, replace: (part: Typed) => Typed | undefined): Typed {
  const replaced = replace(typed);
  if (replaced || typed.kind !== "call") return replaced ?? typed;
  const args = typed.args.map((arg) => rewrite(arg, replace));
  return args.every((arg, at) => arg === typed.args[at]) ? typed : fold({ ...typed, args });
}

export function substitute(typed: Typed, byId: ReadonlyMap<number, Typed>): Typed {
  if (byId.size === 0) return typed;
  return rewrite(typed, (part) => (part.kind === "column" ? byId.get(part.id) : undefined));
}

export function columnsIn(
  all: readonly Typed[],
  into = new Map<number, Column>(),
): Map<number, Column> {
  for (const typed of all) {
    if (typed.kind === "column") into.set(typed.id, typed);
    else if (typed.kind === "call") columnsIn(typed.args, into);
  }
  return into;
}

export function usesAny(typed: Typed, columns: readonly Column[]): boolean {
  const used = columnsIn([typed]);
  return columns.some(({ id }) => used.has(id));
}

export function usesOnly(typed: Typed, columns: readonly Column[]): boolean {
  const unknown = columnsIn([typed]);
  for (const { id } of columns) unknown.delete(id);
  return unknown.size === 0;
}

export function isOrdered(typed: Typed): boolean {
  return typed.kind === "call" && (typed.isOrdered === true || typed.args.some(isOrdered));
}

export function areSame(a: Typed, b: Typed): boolean {
  if (a.type !== b.type) return false;
  if (a.kind === "column") return b.kind === "column" && a.id === b.id;
  if (a.kind === "constant")
    return b.kind === "constant" && Object.is(keyOfCell(a.value), keyOfCell(b.value));
  return (
    b.kind === "call" && a.name === b.name && a.detail === b.detail && areAllSame(a.args, b.args)
  );
}

export function areAllSame(a: readonly Typed[], b: readonly Typed[]): boolean {
  return a.length === b.length && a.every((typed, at) => areSame(typed, b[at]));
}
