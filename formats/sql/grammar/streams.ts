import type { AttributeChange, Attributes, Statement } from "../../../core/statement.ts";
import {
  after,
  choice,
  flag,
  many,
  optional,
  phrases,
  rule,
  type Syntax,
  when,
} from "../syntax.ts";
import { ifExists, ifNotExists, objectName, requireDistinct, text } from "./names.ts";

const pair = rule([text, "=", text], (key, value): [string, string] => [key, value]);

const pairs = rule(
  [pair, many(when((peek) => peek(2) !== ")", after(",", pair))), flag(",")],
  (first, rest) => [first, ...rest],
);

const attributes = rule(["(", optional(pairs), ")"], (given): Attributes => {
  requireDistinct(
    (given ?? []).map(([key]) => key),
    "attribute",
  );
  // Unlike an assignment, this makes `__proto__` a key like any other.
  return Object.fromEntries(given ?? []);
});

const SOURCE = "SOURCE|EXTRACTOR";
const SINK = "SINK|CONNECTOR";

/** The three clauses begin alike, so each is known by its second word. */
function clause<T>(stage: string, inner: Syntax<T>): Syntax<T | null> {
  return optional(when((peek) => stage.split("|").includes(peek(2)), inner));
}

function alteration(stage: string): Syntax<AttributeChange | null> {
  const change = rule(
    [phrases({ MODIFY: "modify", REPLACE: "replace" }), stage, attributes],
    (mode, given) => ({ mode, attributes: given }),
  );
  return stage === SINK ? optional(change) : clause(stage, change);
}

const stages = choice(
  rule([attributes], (sink) => ({ source: {}, processor: {}, sink })),
  rule(
    [
      clause(SOURCE, after(`WITH ${SOURCE}`, attributes)),
      clause("PROCESSOR", after("WITH PROCESSOR", attributes)),
      `WITH ${SINK}`,
      attributes,
    ],
    (source, processor, sink) => ({ source: source ?? {}, processor: processor ?? {}, sink }),
  ),
);

export const streamStatements: Syntax<Statement>[] = [
  rule(
    ["CREATE TOPIC", ifNotExists, objectName, optional(after("WITH", attributes))],
    (mayExist, name, given) => ({
      kind: "create-topic",
      name,
      attributes: given ?? {},
      ifNotExists: mayExist,
    }),
  ),
  rule(["DROP TOPIC", ifExists, objectName], (mayBeAbsent, name) => ({
    kind: "drop-topic",
    name,
    ifExists: mayBeAbsent,
  })),
  rule(["SHOW TOPICS"], () => ({ kind: "show-topics", name: null })),
  rule(["SHOW TOPIC", objectName], (name) => ({ kind: "show-topics", name })),
  rule(
    ["SHOW SUBSCRIPTIONS", flag("DETAILS"), optional(after("ON", objectName))],
    (details, topic) => ({ kind: "show-subscriptions", topic, details }),
  ),
  rule(["DROP SUBSCRIPTION", ifExists, objectName], (mayBeAbsent, id) => ({
    kind: "drop-subscription",
    id,
    ifExists: mayBeAbsent,
  })),

  rule(["CREATE PIPE", ifNotExists, objectName, stages], (mayExist, name, given) => ({
    kind: "create-pipe",
    name,
    ...given,
    ifNotExists: mayExist,
  })),
  rule(
    [
      "ALTER PIPE",
      ifExists,
      objectName,
      alteration(SOURCE),
      alteration("PROCESSOR"),
      alteration(SINK),
    ],
    (mayBeAbsent, name, source, processor, sink) => ({
      kind: "alter-pipe",
      name,
      source,
      processor,
      sink,
      ifExists: mayBeAbsent,
    }),
  ),
  rule(["START PIPE", objectName], (name) => ({ kind: "start-pipe", name })),
  rule(["STOP PIPE", objectName], (name) => ({ kind: "stop-pipe", name })),
  rule(["DROP PIPE", ifExists, objectName], (mayBeAbsent, name) => ({
    kind: "drop-pipe",
    name,
    ifExists: mayBeAbsent,
  })),
  rule(["SHOW PIPE", objectName], (name) => ({ kind: "show-pipes", name, sinkUsedBy: null })),
  rule(["SHOW PIPES", optional(after(`WHERE ${SINK} USED BY`, objectName))], (sinkUsedBy) => ({
    kind: "show-pipes",
    name: null,
    sinkUsedBy,
  })),
  rule(["SHOW PIPEPLUGINS"], () => ({ kind: "show-pipe-plugins" })),
];
