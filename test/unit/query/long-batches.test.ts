/** The loops that take several rows at a step, or a run at once, against plain arithmetic. */
import { expect, test } from "vitest";
import { memoryStore } from "./memory-store.ts";

const schema = {
  name: "t",
  columns: ["a", "b"].map((name) => ({ name, type: "DOUBLE", category: "FIELD" })),
};
const rows = Array.from({ length: 1003 }, (_, at) => ({
  time: 7 * at - 3000,
  a: at % 50 === 0 ? Number.NaN : (at * 37) % 11,
  b: (at * 13) % 7,
}));
const store = memoryStore([{ tags: [], types: { a: "DOUBLE", b: "DOUBLE" }, rows }], {
  schema,
  stretchRows: 501,
});

test.for([
  ["a < 5 AND b >= 3", ({ a, b }) => a < 5 && b >= 3],
  ["a <= 5 OR b > 3", ({ a, b }) => a <= 5 || b > 3],
  ["a != 5 AND b = 3", ({ a, b }) => a !== 5 && b === 3],
])("counts the rows where %s", async ([condition, holds]) => {
  const result = await store.run(`SELECT count(*) FROM t WHERE ${condition}`);
  expect(result.rows).toEqual([[BigInt(rows.filter(holds).length)]]);
});

test("bins on both sides of zero", async () => {
  const counts = new Map();
  for (const { time } of rows) {
    const bin = BigInt(100 * Math.floor(time / 100));
    counts.set(bin, (counts.get(bin) ?? 0n) + 1n);
  }
  const result = await store.run("SELECT date_bin(100ms, time), count(*) FROM t GROUP BY 1");
  expect(result.rows).toEqual([...counts]);
});
