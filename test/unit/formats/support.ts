import { readFileSync } from "node:fs";
import fc from "fast-check";
import { CATEGORIES, cellAt, columnOf, DATA_TYPES } from "../../../core/tablet.ts";

export const SEEDED = { seed: 20261225, numRuns: 200 };

export const vectors = JSON.parse(
  readFileSync(new URL("../../vectors/tablet-binary.json", import.meta.url), "utf8"),
);

export const utf8 = (text) => new TextEncoder().encode(text);
export const fromHex = (hex) => new Uint8Array(Buffer.from(hex, "hex"));

/** The error that `work` throws, as plain data. */
export function refusal(work) {
  try {
    work();
  } catch (error) {
    if (error.name !== "HeadraceError") throw error;
    return { code: error.code, message: error.message, details: error.details };
  }
  throw new Error("Nothing was refused.");
}

/** A tablet with what its null slots hold left out, so that two can be compared. */
export function plain(tablet) {
  const columns = tablet.columns.map((column) => ({
    name: column.name,
    type: column.type,
    category: column.category,
    cells: Array.from(tablet.timestamps, (_, row) => cellAt(column, row)),
  }));
  return { ...tablet, timestamps: [...tablet.timestamps], columns };
}

const int64 = fc.oneof(fc.bigInt(-(2n ** 63n), 2n ** 63n - 1n), fc.bigInt(-1000n, 2n ** 41n));
const text = fc.oneof(fc.string(), fc.string({ unit: "binary", maxLength: 50 }));

export const VALUES = {
  BOOLEAN: fc.constantFrom(0, 1),
  INT32: fc.integer(),
  INT64: int64,
  FLOAT: fc.float(),
  DOUBLE: fc.oneof(
    fc.double(),
    fc.integer().map((n) => n / 100),
  ),
  TEXT: text,
  TIMESTAMP: int64,
  DATE: fc
    .tuple(fc.integer({ min: 1000, max: 9999 }), fc.nat(11), fc.nat(27))
    .map(([year, month, day]) => year * 10_000 + month * 100 + day + 101),
  BLOB: fc.uint8Array(),
  STRING: text,
};

export const anyTablet = fc
  .tuple(fc.boolean(), fc.boolean(), fc.array(int64), fc.array(fc.constantFrom(...DATA_TYPES)))
  .chain(([isTree, aligned, times, types]) => {
    const length = { minLength: times.length, maxLength: times.length };
    const cells = types.map((type) => fc.array(fc.option(VALUES[type]), length));
    const target = isTree
      ? { model: "tree", device: "root.farm.p1", aligned }
      : { model: "table", database: "farm", table: "pumps" };
    return fc.tuple(...cells).map((columns) => ({
      ...target,
      timestamps: BigInt64Array.from(times),
      columns: types.map((type, at) => {
        const category = !isTree && type === "STRING" ? CATEGORIES[at % 3] : "FIELD";
        return columnOf({ name: `c${at}`, type, category }, columns[at]);
      }),
    }));
  });
