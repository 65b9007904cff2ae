import { fail } from "../../core/errors.ts";
import type { Clock } from "../../core/local-time.ts";
import type { Literal } from "../../core/statement/select.ts";
import type { Model } from "../../core/tablet.ts";
import type { Lexeme, LexemeKind } from "./scanner.ts";

// The notation that the grammar is written in. parser.ts turns it into chevrotain rules.
// One token of lookahead decides everything, the earlier alternative winning; `when` looks further.

export interface ParseOptions extends Clock {
  readonly dialect: Model;
  /** Where table names without a database are looked for. */
  readonly database?: string;
  readonly now: bigint;
  /** One for each `?`. The text of an "instant" is a date-time here. */
  readonly parameters?: readonly Literal[];
}

/**
 * What lies `distance` tokens on, 0 being the one just taken: a word in upper case, a symbol, or
 * else the token's kind. It is "" at the end.
 */
export type Peek = (distance: number) => string;

interface Sequence {
  readonly type: "sequence";
  readonly parts: readonly Node[];
  /** Takes what each part but the words gave, then the options. */
  readonly build: (...values: never[]) => unknown;
  /** Left out of "expected ..." in errors. */
  readonly hidden?: boolean;
}

export type Node =
  | Sequence
  | { readonly type: "word"; readonly spellings: readonly string[] }
  | { readonly type: "token"; readonly kind: LexemeKind }
  | { readonly type: "choice"; readonly alternatives: readonly Node[] }
  | { readonly type: "optional" | "many"; readonly inner: Node }
  | { readonly type: "when"; readonly inner: Node; readonly test: (peek: Peek) => boolean }
  | { readonly type: "recursive"; readonly resolve: () => Node };

/** A piece of grammar that gives a `T`. */
export type Syntax<T> = Node & { readonly gives?: () => T };

/** A string is keywords and symbols, which give nothing: "WITH SINK|CONNECTOR (". */
type Part = string | Syntax<unknown>;
type Given<Parts> = Parts extends readonly [infer Head, ...infer Rest]
  ? Head extends { readonly type: string; readonly gives?: () => infer T }
    ? [T, ...Given<Rest>]
    : Given<Rest>
  : [];

function nodesOf(part: Part): Node[] {
  if (typeof part !== "string") return [part];
  // A bar separates spellings, but a final `||` is one itself.
  return part
    .split(" ")
    .map((word) => ({ type: "word", spellings: word.match(/[^|]+|\|\|$/g) ?? [] }));
}

export function rule<const Parts extends readonly Part[], T>(
  parts: Parts,
  build: (...values: [...Given<Parts>, ParseOptions]) => T,
): Syntax<T> {
  return { type: "sequence", parts: parts.flatMap(nodesOf), build: build as Sequence["build"] };
}

export function token(kind: LexemeKind): Syntax<Lexeme> {
  return { type: "token", kind };
}

/** One of the keywords, as it was written. */
export function keyword(spellings: readonly string[]): Syntax<Lexeme> {
  return { type: "choice", alternatives: [{ type: "word", spellings }] };
}

/** Rules that begin with the same words share them, so each can be written out in full. */
export function choice<T>(...alternatives: Syntax<T>[]): Syntax<T> {
  const groups = new Map<string | Node, Sequence[]>();
  for (const node of alternatives) {
    if (node.type !== "sequence" || node.parts[0]?.type !== "word") groups.set(node, []);
    else {
      for (const word of node.parts[0].spellings) {
        groups.set(word, [...(groups.get(word) ?? []), { ...node, parts: node.parts.slice(1) }]);
      }
    }
  }
  const factored = [...groups].map(([head, tails]): Node => {
    if (typeof head !== "string") return head;
    if (tails.length === 1) return { ...tails[0], parts: [...nodesOf(head), ...tails[0].parts] };
    const parts = [...nodesOf(head), choice(...tails)];
    return { type: "sequence", parts, build: (value) => value, hidden: tails.every(isHidden) };
  });
  return factored.length === 1 ? factored[0] : { type: "choice", alternatives: factored };
}

function isHidden(sequence: Sequence): boolean {
  return sequence.hidden === true;
}

/** Gives null when it is absent. */
export function optional<T>(inner: Syntax<T>): Syntax<T | null> {
  return { type: "optional", inner };
}

export function many<T>(inner: Syntax<T>): Syntax<T[]> {
  return { type: "many", inner };
}

/** Tells a keyword from a name. It stands directly in a `choice`, an `optional` or a `many`. */
export function when<T>(test: (peek: Peek) => boolean, inner: Syntax<T>): Syntax<T> {
  return { type: "when", inner, test };
}

export function recursive<T>(resolve: () => Syntax<T>): Syntax<T> {
  return { type: "recursive", resolve };
}

export function after<T>(words: string, inner: Syntax<T>): Syntax<T> {
  return rule([words, inner], (value) => value);
}

export function parenthesized<T>(inner: Syntax<T>): Syntax<T> {
  return rule(["(", inner, ")"], (value) => value);
}

export function list<T>(item: Syntax<T>, separator = ","): Syntax<T[]> {
  return rule([item, many(after(separator, item))], (first, rest) => [first, ...rest]);
}

/** One of several phrases, each giving its own value. */
export function phrases<const T>(values: Readonly<Record<string, T>>): Syntax<T> {
  return choice(...Object.entries(values).map(([words, value]) => rule([words], () => value)));
}

/** Whether the words are there. */
export function flag(words: string, test?: (peek: Peek) => boolean): Syntax<boolean> {
  const present = rule([words], () => true);
  return rule([optional(test ? when(test, present) : present)], (found) => found !== null);
}

/** `remedy` is a sentence that says what to do instead, where there is something. */
export function notSupported(construct: string, remedy?: string): never {
  fail("NOT_SUPPORTED", `${construct} is not supported.${remedy ? ` ${remedy}` : ""}`);
}

/** Valid SQL that we do not offer, known by how it starts. */
export function refused(start: Part, construct: string, remedy?: string): Syntax<never> {
  const build = (): never => notSupported(construct, remedy);
  return { type: "sequence", parts: nodesOf(start), build, hidden: true };
}

/** As `refused`, for a comma list of constructs that their first words name. */
export function refusedEach(starts: string, remedy?: string): Syntax<never>[] {
  return starts.split(/,\s+/).map((words) => refused(words, words, remedy));
}
