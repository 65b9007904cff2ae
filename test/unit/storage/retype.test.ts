/** Tombstones that convert a column or drop devices give the same data at every stage of storage. */
import { describe, expect, test } from "vitest";
import { floatText } from "../../../core/convert.ts";
import { requireSurvival, surelySurvives } from "../../../core/retype.ts";
import { columnOf } from "../../../core/tablet.ts";
import { ALL_TIME, storeRange } from "../../../core/time.ts";
import { keepCurrentCells } from "../../../storage/scan/current-cells.ts";
import { exportFile } from "../../../storage/scan/export.ts";
import { cellsOfTablets, cellsOfTsFile, TestRegion } from "./harness.ts";

const range = storeRange(ALL_TIME);
const ID = { name: "id", type: "STRING", category: "TAG" };
const SITE = { name: "site", type: "STRING", category: "ATTRIBUTE" };
const TABLE = { model: "table", database: "db", table: "t" };
const field = (type, cells) => columnOf({ name: "v", type, category: "FIELD" }, cells);
const regionOf = (model) =>
  new TestRegion(model, model === "table" ? [{ name: "t", columns: [ID, SITE] }] : []);

function point(model, time, type, value, id = "a", site = null) {
  const [timestamps, v] = [BigInt64Array.of(BigInt(time)), field(type, [value])];
  return model === "tree"
    ? { model, device: "root.db.d", aligned: false, timestamps, columns: [v] }
    : { ...TABLE, timestamps, columns: [columnOf(ID, [id]), columnOf(SITE, [site]), v] };
}

function retype(region, into) {
  const deletion =
    region.database.model === "tree"
      ? { model: "tree", patterns: ["root.db.d.v"], range }
      : { ...TABLE, clauses: [{ tags: [], range }], column: "v" };
  const index = region.log.push({ kind: "barrier", index: region.log.length + 1, origin: [] });
  region.files.recordDeletion({ index, deletion, origin: [], into });
}

const valuesIn = (cells) =>
  Object.keys(cells)
    .filter((key) => key.endsWith("|v"))
    .sort()
    .map((key) => cells[key]);

/** Each bit of `mask` says whether to flush after that step. */
async function play(region, steps, mask) {
  for (const [at, step] of steps.entries()) {
    step();
    if (mask & (1 << at)) await region.flush();
  }
}

describe.for(["tree", "table"])("%s", (model) => {
  const table = model === "table" ? "t" : null;

  test("earlier values pass through each later type, wherever the flushes fall", async () => {
    const expected = ["1.0", "2.5", "x"];
    for (let mask = 0; mask < 64; mask++) {
      const region = regionOf(model);
      const steps = [
        () => region.write(point(model, 1, "INT32", 1)),
        () => region.write(point(model, 2, "INT32", 2)),
        () => retype(region, "FLOAT"),
        () => region.write(point(model, 2, "FLOAT", 2.5)),
        () => retype(region, "TEXT"),
        () => region.write(point(model, 3, "TEXT", "x")),
      ];
      await play(region, steps, mask);
      expect(valuesIn(await region.cells({ table }))).toEqual(expected);
      for (const { summary } of await region.stretches({ table }))
        expect(summary?.fields.filter(({ type }) => type !== "TEXT") ?? []).toEqual([]);
      await region.flush();
      const [exported, history] = [{}, {}];
      for (const file of region.files.manifest().files) {
        await cellsOfTsFile(await exportFile(region.fileRequest(file)), exported);
        for (const { tablets } of await region.parts(file)) cellsOfTablets(tablets, history);
      }
      expect([valuesIn(exported), valuesIn(history)]).toEqual([expected, expected]);
      await region.files.compact();
      expect(region.files.manifest().tombstones).toEqual([]);
      expect(valuesIn(await region.cells({ table }))).toEqual(expected);
    }
  });

  test("a parked cell is still current when only its type has changed", async () => {
    const region = regionOf(model);
    const parked = [point(model, 1, "INT32", 1), point(model, 2, "INT32", 2)];
    for (const tablet of parked) region.write(tablet);
    retype(region, "FLOAT");
    region.write(point(model, 2, "FLOAT", 2.5));
    retype(region, "TEXT");
    const current = await keepCurrentCells(parked, region.source(), region.database);
    expect(valuesIn(cellsOfTablets(current))).toEqual([1]);
  });
});

test("a dropped device leaves no row, attribute or trace, and may come again", async () => {
  const clauses = ["a", "b"].map((id) => ({ tags: [["id", id]], range }));
  for (let mask = 0; mask < 32; mask++) {
    const region = regionOf("table");
    const steps = [
      ...["a", "b", "c"].map((id) => () => region.write(point("table", 1, "INT32", 1, id, "x"))),
      () => region.delete({ ...TABLE, clauses, forgets: true }),
      () => region.write(point("table", 2, "INT32", 2, "b")),
    ];
    await play(region, steps, mask);
    for (const stage of [async () => {}, () => region.flush(), () => region.files.compact()]) {
      await stage();
      const found = [];
      const all = { table: "t", accepts: () => true, range: ALL_TIME };
      for await (const { id, attributes } of region.source().devices(all))
        found.push([id[1], attributes.get("site")]);
      expect(found).toEqual([
        ["b", undefined],
        ["c", "x"],
      ]);
      expect(valuesIn(await region.cells({ table: "t" }))).toEqual([2, 1]);
    }
  }
});

test.for([
  ["DOUBLE", 1, "1.0"],
  ["DOUBLE", 1e10, "1.0E10"],
  ["DOUBLE", 9999999.5, "9999999.5"],
  ["DOUBLE", -0.00012, "-1.2E-4"],
  ["DOUBLE", 0.001, "0.001"],
  ["DOUBLE", -0, "-0.0"],
  ["DOUBLE", Number.NaN, "NaN"],
  ["FLOAT", Math.fround(1.1), "1.1"],
])("the %s %d becomes the text %s", ([type, value, text]) => {
  expect(floatText(type, value)).toBe(text);
});

test.for([
  ["INT32", 2 ** 24, 2 ** 24 + 1, "FLOAT"],
  ["INT64", 2n ** 60n, 2n ** 53n + 1n, "DOUBLE"],
  ["TIMESTAMP", 5n, -(2n ** 53n) - 1n, "DOUBLE"],
  ["BLOB", Uint8Array.of(65), Uint8Array.of(255), "TEXT"],
])("a %s that would not survive refuses the change", ([from, fits, misfit, to]) => {
  const check = (cells) => requireSurvival("It", BigInt64Array.of(1n, 2n), field(from, cells), to);
  check([fits, null]);
  expect(() => check([fits, misfit])).toThrow(/at time 2, which \w+ cannot hold exactly/);
  expect(surelySurvives({ type: from, min: misfit, max: misfit }, to)).toBe(false);
});
