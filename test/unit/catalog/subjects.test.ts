import { expect, test } from "vitest";
import { supersedes } from "../../../durable-objects/catalog/subjects.ts";

const range = (start: number, end: number) => ({ start: `${start}`, end: `${end}` });
const tree = (pattern: string, start: number, end: number) => ({
  change: {
    kind: "delete",
    database: "root.a",
    deletion: { model: "tree", patterns: [pattern], range: range(start, end) },
  },
  removal: "shared",
});
const rows = (tags: string[][], start: number, end: number, more = {}) => ({
  change: {
    kind: "delete",
    database: "a",
    deletion: {
      model: "table",
      database: "a",
      table: "t",
      clauses: [{ tags, range: range(start, end) }],
      ...more,
    },
  },
  removal: "shared",
});
const of = (kind: string, more = {}, entry = {}) => ({
  change: { kind, database: "a", table: "t", model: "table", schema: { name: "t" }, ...more },
  ...entry,
});
const account = (kind: string, more = {}) => ({ change: { kind, name: "ann", ...more } });
const grant = account("grant", { grantee: { kind: "user", name: "ann" }, permissions: [] });
const [SHARED, PRIVATE] = [{ removal: "shared" }, { removal: "private" }];
const D1 = [["id", "d1"]];
const FOREIGN = { origin: [{ deployment: "b", pipe: "p" }] };

const judge = (earlier, later) =>
  supersedes({ origin: [], stamp: [2, 1], ...later }, { origin: [], stamp: [1, 1], ...earlier });

test.for([
  ["a deletion, by one of more time", tree("root.a.d.s", 1, 5), tree("root.a.d.s", 0, 6)],
  ["a series' deletion, by its database's", tree("root.a.d.s", 1, 5), tree("root.a.**", 1, 5)],
  ["a device's deletion, by its table's", rows(D1, 1, 5), rows([], 0, 9)],
  ["a table, by its drop", of("create-table"), of("drop-table", {}, PRIVATE)],
  ["a TTL, by the next", of("set-table-ttl", { ttlMs: 1 }), of("set-table-ttl", { ttlMs: 2 })],
  ["a comment, by its database's drop", of("set-comment"), of("drop-database", {}, SHARED)],
  ["a private drop, by a shared one", of("drop-table", {}, PRIVATE), of("drop-table", {}, SHARED)],
  ["a password, by the next", account("alter-user"), account("alter-user", { verifier: "v" })],
  ["a grant, by its user's drop", grant, account("drop-user")],
] as const)("superseded: %s", ([, earlier, later]) => {
  expect(judge(earlier, later)).toBe(true);
});

test.for([
  ["a deletion that reaches further", tree("root.a.d.s", 1, 7), tree("root.a.d.s", 0, 6)],
  ["another series' deletion", tree("root.a.d.t", 1, 5), tree("root.a.d.s", 0, 6)],
  ["a deletion beyond the database", tree("root.**", 1, 5), tree("root.a.**", 0, 6)],
  ["a table's deletion, after a device's", rows([], 1, 5), rows(D1, 0, 9)],
  ["whole rows, after one column", rows([], 1, 5), rows([], 0, 9, { column: "c" })],
  ["a deletion, after a drop", rows([], 1, 5), of("drop-table", {}, SHARED)],
  ["a greater stamp", { ...rows([], 1, 5), stamp: [3, 1] }, rows([], 0, 9)],
  ["this site's, after another's", rows([], 1, 5), { ...rows([], 0, 9), ...FOREIGN }],
  ["a barrier, after what was none", rows([], 1, 5), { ...rows([], 0, 9), isInert: true }],
  [
    "a shared drop, after a private one",
    of("drop-table", {}, SHARED),
    of("drop-table", {}, PRIVATE),
  ],
  [
    "a table's drop, after its database's",
    of("drop-table", {}, SHARED),
    of("drop-database", {}, SHARED),
  ],
  ["a database's drop", of("drop-database", {}, SHARED), of("drop-database", {}, SHARED)],
  ["a table, after another's drop", of("create-table"), of("drop-table", { table: "u" }, SHARED)],
  ["a change of type", of("set-column-type"), of("set-column-type")],
  ["a user, after its new password", account("create-user"), account("alter-user")],
  ["a grant, after the same again", grant, grant],
] as const)("kept: %s", ([, earlier, later]) => {
  expect(judge(earlier, later)).toBe(false);
});
