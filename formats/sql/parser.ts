import {
  createToken,
  createTokenInstance,
  EmbeddedActionsParser,
  type IParserErrorMessageProvider,
  type IToken,
  type TokenType,
} from "chevrotain";
import { HeadraceError } from "../../core/errors.ts";
import { LEXEME_LABELS, type Lexeme, type LexemeKind } from "./scanner.ts";
import type { Node, ParseOptions, Peek, Syntax } from "./syntax.ts";

export type Parsed<T> =
  | { readonly ok: true; readonly value: T }
  | { readonly ok: false; readonly found: Lexeme; readonly expected: readonly string[] }
  /** A rule refused what it had read, from `start` to `end`. */
  | {
      readonly ok: false;
      readonly error: HeadraceError;
      readonly start: number;
      readonly end: number;
    };

type Step = () => unknown;

/** We word errors ourselves: chevrotain's messages would quote strings, and so passwords. */
const NO_MESSAGES: IParserErrorMessageProvider = {
  buildMismatchTokenMessage: () => "",
  buildNotAllInputParsedMessage: () => "",
  buildNoViableAltMessage: () => "",
  buildEarlyExitMessage: () => "",
};

export function childrenOf(node: Node): readonly Node[] {
  if (node.type === "sequence") return node.parts;
  if (node.type === "choice") return node.alternatives;
  if (node.type === "recursive") return [node.resolve()];
  return "inner" in node ? [node.inner] : [];
}

function mayBeEmpty(node: Node): boolean {
  if (node.type === "sequence") return node.parts.every(mayBeEmpty);
  return node.type === "optional" || node.type === "many";
}

/** What `node` may start with, as an error names it. */
function startsOf(node: Node): readonly string[] {
  if (node.type === "word") return node.spellings;
  if (node.type === "token") return [LEXEME_LABELS[node.kind]];
  if (node.type !== "sequence") return childrenOf(node).flatMap(startsOf);
  if (node.hidden) return [];
  const required = node.parts.findIndex((part) => !mayBeEmpty(part));
  return node.parts.slice(0, required < 0 ? undefined : required + 1).flatMap(startsOf);
}

function spellingOf(lexeme: Lexeme): string | null {
  return lexeme.kind === "name" || lexeme.kind === "symbol" ? lexeme.text.toUpperCase() : null;
}

/** A token type for each kind of lexeme, and for each keyword and symbol of the grammar. */
class Vocabulary {
  readonly kinds = Object.fromEntries(
    Object.keys(LEXEME_LABELS).map((kind) => [kind, createToken({ name: kind })]),
  ) as Record<LexemeKind, TokenType>;
  readonly words = new Map<string, TokenType>();

  constructor(root: Node, reserved: readonly string[]) {
    const spellings = new Set(reserved);
    const nodes = new Set([root]);
    for (const node of nodes) {
      if (node.type === "word") for (const spelling of node.spellings) spellings.add(spelling);
      for (const child of childrenOf(node)) nodes.add(child);
    }
    for (const spelling of spellings) {
      const isName = /^\w/.test(spelling) && !reserved.includes(spelling);
      const categories = isName ? [this.kinds.name] : [];
      this.words.set(spelling, createToken({ name: spelling, categories }));
    }
    // Each `createToken` lists the category's earlier members again, which slows the analysis.
    this.kinds.name.categoryMatches = [...new Set(this.kinds.name.categoryMatches)];
  }

  tokenOf(lexeme: Lexeme): IToken {
    const type = this.words.get(spellingOf(lexeme) ?? "") ?? this.kinds[lexeme.kind];
    const token = createTokenInstance(type, lexeme.text, lexeme.start, lexeme.end, 0, 0, 0, 0);
    token.payload = lexeme;
    return token;
  }
}

/** Runs a grammar on chevrotain. Every decision is a rule of its own, so none needs an index. */
export class Parser<T> extends EmbeddedActionsParser {
  readonly #vocabulary: Vocabulary;
  readonly #steps = new Map<Node, Step>();
  readonly #start: Step;
  #ruleCount = 0;
  #options: ParseOptions | null = null;
  /** All that was tried at the latest token: on failure, that is what was expected there. */
  #tried: { at: IToken | null; nodes: Node[] } = { at: null, nodes: [] };
  /** The first token of the rule that was built last. */
  #builtFrom: IToken | null = null;

  /** Every keyword that is not `reserved` also serves as a name. */
  constructor(root: Syntax<T>, reserved: readonly string[]) {
    const vocabulary = new Vocabulary(root, reserved);
    // The validations would refuse a keyword beside a name, which order settles here.
    super([...Object.values(vocabulary.kinds), ...vocabulary.words.values()], {
      maxLookahead: 1,
      skipValidations: true,
      errorMessageProvider: NO_MESSAGES,
    });
    this.#vocabulary = vocabulary;
    this.#start = this.RULE("start", this.#compile(root));
    this.performSelfAnalysis();
  }

  parse(lexemes: readonly Lexeme[], options: ParseOptions): Parsed<T> {
    this.input = lexemes.map((lexeme) => this.#vocabulary.tokenOf(lexeme));
    this.#options = options;
    try {
      const value = this.#start() as T;
      if (this.errors.length === 0) return { ok: true, value };
      const expected = [...new Set(this.#tried.nodes.flatMap(startsOf))];
      return { ok: false, found: this.errors[0].token.payload, expected };
    } catch (error) {
      if (!(error instanceof HeadraceError) || !this.#builtFrom) throw error;
      const last: Lexeme = this.LA(0).payload ?? lexemes[0];
      // A rule whose words `choice` took out has read nothing of its own.
      const start = Math.min(this.#builtFrom.startOffset, last.start);
      return { ok: false, error, start: Number.isNaN(start) ? last.start : start, end: last.end };
    } finally {
      // The parser outlives the request; the statement and its passwords must not.
      this.input = [];
      this.#builtFrom = null;
      this.#tried = { at: null, nodes: [] };
    }
  }

  #note(node: Node): void {
    if (this.RECORDING_PHASE) return;
    const at = this.LA(1);
    if (this.#tried.at === at) this.#tried.nodes.push(node);
    else this.#tried = { at, nodes: [node] };
  }

  #gate(node: Node): { GATE?: () => boolean } {
    if (node.type !== "when") return {};
    const peek: Peek = (distance) => {
      const lexeme: Lexeme | undefined = this.LA(distance).payload;
      if (lexeme === undefined || lexeme.kind === "end") return "";
      return spellingOf(lexeme) ?? lexeme.kind;
    };
    return { GATE: () => node.test(peek) };
  }

  #subrule(body: Step): Step {
    const rule = this.RULE(`rule${this.#ruleCount++}`, body);
    return () => this.SUBRULE(rule);
  }

  #consume(node: Node, type: TokenType): Step {
    return () => {
      this.#note(node);
      return this.CONSUME(type).payload;
    };
  }

  #compile(node: Node): Step {
    const step = this.#steps.get(node) ?? this.#translate(node);
    this.#steps.set(node, step);
    return step;
  }

  #translate(node: Node): Step {
    switch (node.type) {
      case "token":
        return this.#consume(node, this.#vocabulary.kinds[node.kind]);
      case "word": {
        const [first, ...others] = node.spellings;
        if (others.length === 0)
          return this.#consume(node, this.#vocabulary.words.get(first) as TokenType);
        const alternatives = node.spellings.map(
          (one): Node => ({ type: "word", spellings: [one] }),
        );
        return this.#translate({ type: "choice", alternatives });
      }
      case "sequence": {
        const steps = node.parts.map((part) => this.#compile(part));
        return () => {
          const first = this.RECORDING_PHASE ? null : this.LA(1);
          const values = steps
            .map((step) => step())
            .filter((_, at) => node.parts[at].type !== "word");
          this.#builtFrom = first;
          return this.ACTION(() => node.build(...([...values, this.#options] as never[])));
        };
      }
      case "choice": {
        const alternatives = node.alternatives.map((alternative) => ({
          ...this.#gate(alternative),
          ALT: this.#compile(alternative),
        }));
        return this.#subrule(() => {
          this.#note(node);
          return this.OR(alternatives);
        });
      }
      case "optional": {
        const option = { ...this.#gate(node.inner), DEF: this.#compile(node.inner) };
        return this.#subrule(() => {
          this.#note(node);
          return this.OPTION(option) ?? null;
        });
      }
      case "many": {
        const gate = this.#gate(node.inner);
        const step = this.#compile(node.inner);
        return this.#subrule(() => {
          const values: unknown[] = [];
          this.MANY({ ...gate, DEF: () => void values.push(step()) });
          this.#note(node);
          return values;
        });
      }
      case "when":
        return this.#compile(node.inner);
      case "recursive": {
        // Registered before its body is compiled, since the body leads back here.
        const step = this.#subrule(() => body());
        this.#steps.set(node, step);
        const body = this.#compile(node.resolve());
        return step;
      }
    }
  }
}
