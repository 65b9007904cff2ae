/**
 * A text file of statements, one on a line. A line that starts with `--` is a remark, or one of
 *
 *     -- tree                 -- table DATABASE        -- zone ZONE
 *     -- drop                 -- set-up                -- family NAME
 *
 * The first three hold until the next of their kind. The others say what the statements that
 * follow are: those that remove the data, those that make it, or those to compare.
 */
import type { Case } from "./case.ts";
import type { Question } from "./engines/engine.ts";
import type { Load } from "./generator/load.ts";

export function parseScript(text: string): { load: Load; cases: Case[] } {
  const drop: Question[] = [];
  const schema: Question[] = [];
  const cases: Case[] = [];
  let session: Omit<Question, "sql"> = { dialect: "tree" };
  let add = (question: Question): unknown => schema.push(question);
  for (const line of text.split("\n").map((each) => each.trim())) {
    const [, word, name] = /^-- (\S+)(?: (\S+))?$/.exec(line) ?? [];
    if (word === "tree" || word === "table")
      session = { ...session, dialect: word, database: name };
    else if (word === "zone") session = { ...session, zone: name };
    else if (word === "drop") add = (question) => drop.push(question);
    else if (word === "set-up") add = (question) => schema.push(question);
    else if (word === "family")
      add = (it) => cases.push({ ...it, family: `${it.dialect}/${name}` });
    else if (line !== "" && !line.startsWith("--")) add({ ...session, sql: line });
  }
  const everywhere = (sql: string): Question[] => [
    { dialect: "tree", sql },
    { dialect: "table", sql },
  ];
  return {
    load: {
      drop,
      schema,
      generations: [],
      flush: everywhere("FLUSH"),
      compact: everywhere("COMPACT"),
    },
    cases,
  };
}
