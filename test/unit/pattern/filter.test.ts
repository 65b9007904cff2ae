import { describe, expect, test } from "vitest";
import { filterTablet, judgeHeader, narrowDeletion } from "../../../core/pattern/filter.ts";
import {
  EVERYTHING,
  intersectScopes,
  scopeOf,
  scopeOfNames,
  subtractScope,
} from "../../../core/pattern/scope.ts";
import { cellAt, columnOf, countPoints, timeRangeOf } from "../../../core/tablet.ts";
import { ALL_TIME, storeRange } from "../../../core/time.ts";

const ALWAYS = storeRange(ALL_TIME);
const pathSet = (list) => ({
  patterns: list.filter((item) => !item.endsWith("…")),
  prefixes: list.filter((item) => item.endsWith("…")).map((item) => item.slice(0, -1)),
});
const tree = (include, exclude = [], range = ALWAYS) => ({
  model: "tree",
  include: pathSet(include),
  exclude: pathSet(exclude),
  range,
});
const tables = (database, table, range = ALWAYS) => ({ model: "table", database, table, range });

describe("scopes", () => {
  test("a prefix is plain text, and exclusions are subtracted", () => {
    const scope = scopeOf(tree(["root.a…", "root.z.*.s"], ["root.ab.x.**", "root.ac…"]));
    const devices = ["root.a.d", "root.ab.d", "root.ab.x", "root.ac.d", "root.b.d", "root.z.d"];
    expect(devices.filter((device) => scope.hasSeries(device, "s"))).toEqual([
      "root.a.d",
      "root.ab.d",
      "root.z.d",
    ]);
    expect(
      ["root.ab", "root.ac", "root.b", "root.z"].filter((name) => scope.mayTouch("tree", name)),
    ).toEqual(["root.ab", "root.z"]);
  });

  test("a scope holds nothing of the other model", () => {
    expect(scopeOf(tree(["root.**"])).hasTable("farm", "pumps")).toBe(false);
    expect(scopeOf(tree(["root.**"])).mayTouch("table", "root")).toBe(false);
    expect(scopeOf(tables(".*", ".*")).hasSeries("root.a", "s")).toBe(false);
    expect(scopeOf(tables(".*", ".*")).mayTouch("tree", "root.a")).toBe(false);
  });

  test.for(["tree", "table"])("no %s names select nothing", (model) => {
    const scope = scopeOfNames(model, []);
    expect([
      scope.mayTouch(model, "root.a"),
      scope.hasSeries("root.a", "s"),
      scope.hasTable("a", "b"),
    ]).toEqual([false, false, false]);
  });

  test("ten thousand names", () => {
    const numbers = Array.from({ length: 10_000 }, (_, n) => n);
    const paths = scopeOfNames(
      "tree",
      numbers.map((n) => `root.*.d${2 * n}.**`),
    );
    const listed = scopeOfNames(
      "table",
      numbers.map((n) => `farm.t${2 * n}`),
    );
    expect(numbers.filter((n) => paths.hasSeries(`root.a.d${n}`, "s"))).toHaveLength(5000);
    expect(numbers.filter((n) => listed.hasTable("farm", `t${n}`))).toHaveLength(5000);
  });

  test("intersection and difference", () => {
    const [a, b] = [
      ["f.a", "f.b"],
      ["f.b", "f.c"],
    ].map((names) => scopeOfNames("table", names));
    const held = (scope) => ["a", "b", "c"].filter((table) => scope.hasTable("f", table));
    expect(held(intersectScopes(a, EVERYTHING, b))).toEqual(["b"]);
    expect(held(subtractScope(a, b))).toEqual(["a"]);
    expect(subtractScope(a, b).mayTouch("table", "f")).toBe(true);
  });
});

describe("tablets", () => {
  const column = (name, cells) => columnOf({ name, type: "INT32", category: "FIELD" }, cells);
  const big = 2n ** 62n;
  const rows = {
    timestamps: BigInt64Array.of(big + 3n, big + 1n, big + 2n),
    columns: [column("x", [1, null, 3]), column("y", [null, 5, null])],
  };
  const device = { model: "tree", device: "root.a.d", aligned: false, ...rows };
  const table = { model: "table", database: "farm", table: "pumps", ...rows };
  const between = (start, end) => ({ start: big + start, end: big + end });

  test.for([
    [
      "everything",
      device,
      tree(["root.**"]),
      ALL_TIME,
      "all",
      [
        [1, null, 3],
        [null, 5, null],
      ],
    ],
    ["one series, without its empty rows", device, tree(["root.**.y"]), ALL_TIME, "some", [[5]]],
    [
      "inclusive times beyond 2^53",
      device,
      tree(["root.**"]),
      between(2n, 3n),
      "some",
      [
        [1, 3],
        [null, null],
      ],
    ],
    ["a series with nothing in range", device, tree(["root.**.y"]), between(2n, 3n), "some", null],
    ["another device", device, tree(["root.b.**"]), ALL_TIME, "none", null],
    ["another time", device, tree(["root.**"]), between(4n, 9n), "none", null],
    ["an empty range", device, tree(["root.**"]), between(3n, 1n), "none", null],
    [
      "a table",
      table,
      tables("farm", "p.*"),
      between(1n, 3n),
      "all",
      [
        [1, null, 3],
        [null, 5, null],
      ],
    ],
    ["a table's row", table, tables(".*", ".*"), between(1n, 1n), "some", [[null], [5]]],
    ["another table", table, tables(".*", "pump"), ALL_TIME, "none", null],
  ])("%s", ([, tablet, selection, range, verdict, cells]) => {
    const header = {
      ...tablet,
      rowCount: 3,
      points: countPoints(tablet),
      range: timeRangeOf(tablet.timestamps),
    };
    expect(judgeHeader(header, scopeOf(selection), range)).toBe(verdict);
    const kept = filterTablet(tablet, scopeOf(selection), range);
    expect(
      kept?.columns.map((one) => Array.from(kept.timestamps, (_, row) => cellAt(one, row))) ?? null,
    ).toEqual(cells);
    expect(kept === tablet).toBe(verdict === "all");
  });
});

describe("deletions", () => {
  const range = (start, end) => ({ start: String(start), end: String(end) });

  test.for([
    ["root.**", tree(["root.a.**"]), null, ["root.a.**"]],
    ["root.*.d.*", tree(["root.a.**", "root.b.d.s"]), null, ["root.a.d.*", "root.b.d.s"]],
    ["root.**", tree(["root.a…"]), null, ["root.a*", "root.a*.**"]],
    ["root.b.**", tree(["root.a.**"]), null, undefined],
    ["root.a.x.*", tree(["root.**"], ["root.a.x.**"]), null, undefined],
    ["root.a.d.s", tree(["root.**"], ["root.**.s"]), null, undefined],
    ["root.a.d.*", tree(["root.**"]), ["root.a.*.rpm"], ["root.a.d.rpm"]],
    ["root.a.d.*", tree(["root.**"]), [], undefined],
  ])("%s, case %#", ([pattern, selection, names, expected]) => {
    const scope = names ? scopeOfNames("tree", names) : EVERYTHING;
    const deletion = { model: "tree", patterns: [pattern], range: ALWAYS };
    expect(narrowDeletion(deletion, selection, scope)?.patterns).toEqual(expected);
  });

  test("are cut to the selection's time and tables", () => {
    const clauses = [range(0, 4), range(5, 30)].map((one) => ({ tags: [], range: one }));
    const deletion = { model: "table", database: "farm", table: "pumps", clauses };
    const narrow = (selection) => narrowDeletion(deletion, selection, EVERYTHING);
    expect(narrow(tables(".*", ".*", range(10, 20))).clauses).toEqual([
      { tags: [], range: range(10, 20) },
    ]);
    expect(narrow(tables(".*", ".*", range(31, 40)))).toBeNull();
    expect(narrow(tables(".*", "fans"))).toBeNull();
    expect(narrow(tree(["root.**"]))).toBeNull();
  });
});
