import type { Statement } from "../../../core/statement.ts";
import type { Model } from "../../../core/tablet.ts";
import { flag, list, optional, phrases, rule, type Syntax } from "../syntax.ts";
import {
  databaseName,
  exactPath,
  ifExists,
  ifNotExists,
  optionalPattern,
  pattern,
} from "./names.ts";
import { alteredDatabase, databaseOptions, properties, withProperties } from "./properties.ts";
import { page } from "./values.ts";

const TREE_SPELLINGS = ["DATABASE", "STORAGE GROUP"];

function treeStatements(): Syntax<Statement>[] {
  return [
    ...TREE_SPELLINGS.map((words) =>
      rule(
        [`DELETE|DROP ${words}`, ifExists, list(pattern)],
        (mayBeAbsent, databases): Statement => ({
          kind: "drop-database",
          model: "tree",
          databases,
          ifExists: mayBeAbsent,
        }),
      ),
    ),
    ...["DATABASES", "STORAGE GROUP"].flatMap((words): Syntax<Statement>[] => [
      rule(
        [`SHOW ${words}`, flag("DETAILS"), optionalPattern, page],
        (details, matching, rows) => ({
          kind: "show-databases",
          model: "tree",
          pattern: matching,
          details,
          ...rows,
        }),
      ),
      rule([`COUNT ${words}`, optionalPattern], (matching) => ({
        kind: "count-databases",
        pattern: matching,
      })),
    ]),
  ];
}

function tableStatements(): Syntax<Statement>[] {
  return [
    rule(["DROP DATABASE", ifExists, databaseName], (mayBeAbsent, database) => ({
      kind: "drop-database",
      model: "table",
      databases: [database],
      ifExists: mayBeAbsent,
    })),
    rule(["SHOW DATABASES", flag("DETAILS"), page], (details, rows) => ({
      kind: "show-databases",
      model: "table",
      pattern: "root.**",
      details,
      ...rows,
    })),
    rule(["USE", databaseName], (database) => ({ kind: "use", database })),
  ];
}

export function databaseStatements(model: Model): Syntax<Statement>[] {
  const database = model === "tree" ? exactPath : databaseName;
  const databases = rule([optional(list(database))], (given) => given ?? []);
  const creations =
    model === "tree"
      ? [...TREE_SPELLINGS.map((words) => `CREATE ${words}`), "SET STORAGE GROUP TO"]
      : ["CREATE DATABASE"];
  // IoTDB can flush one kind of file, or one node. Flushing everything does either.
  const flushScope = rule(
    [optional(phrases({ "TRUE|FALSE": true })), optional(phrases({ "ON LOCAL|CLUSTER": true }))],
    () => null,
  );
  return [
    ...creations.map((words) =>
      rule(
        [words, ifNotExists, database, withProperties],
        (mayExist, name, given): Statement => ({
          kind: "create-database",
          model,
          database: name,
          options: databaseOptions(given),
          ifNotExists: mayExist,
        }),
      ),
    ),
    rule(
      [
        "ALTER DATABASE",
        ifExists,
        database,
        phrases({ "SET PROPERTIES": true, WITH: true }),
        properties,
      ],
      (mayBeAbsent, name, _, given) => ({
        kind: "alter-database",
        model,
        database: name,
        ...alteredDatabase(given),
        ifExists: mayBeAbsent,
      }),
    ),
    ...(model === "tree" ? treeStatements() : tableStatements()),
    rule(["FLUSH", databases, flushScope], (names) => ({ kind: "flush", model, databases: names })),
    rule(["COMPACT", databases], (names) => ({ kind: "compact", model, databases: names })),
  ];
}
