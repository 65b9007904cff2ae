import fc from "fast-check";
import { expect, test } from "vitest";
import { cellAt, columnOf } from "../../../core/tablet.ts";
import { settle } from "../../../plugins/sinks/iotdb-thrift/settle.ts";

const COLUMNS = [
  { name: "k", type: "STRING", category: "TAG" },
  { name: "note", type: "STRING", category: "ATTRIBUTE" },
  { name: "a", type: "INT32", category: "FIELD" },
  { name: "b", type: "INT32", category: "FIELD" },
];

const row = fc.record({
  time: fc.constantFrom(-(2n ** 63n), -1n, 0n, 5n, 2n ** 53n, 2n ** 53n + 1n),
  k: fc.constantFrom(null, "", "x"),
  note: fc.constantFrom(null, null, null, "p", "q"),
  a: fc.option(fc.nat(99), { freq: 2 }),
  b: fc.option(fc.nat(99), { freq: 2 }),
});

function tablets(model) {
  const rows = fc.oneof(fc.array(row), fc.array(row, { minLength: 200, maxLength: 220 }));
  const columns = fc.subarray(model === "tree" ? COLUMNS.slice(2) : COLUMNS, { minLength: 1 });
  const tablet = fc.tuple(fc.constantFrom("one", "two"), columns, rows);
  return fc.array(
    tablet.map(([name, schemas, cells]) => ({
      ...(model === "tree"
        ? { model, device: `root.d.${name}`, aligned: false }
        : { model, database: "d", table: name }),
      timestamps: BigInt64Array.from(cells, ({ time }) => time),
      columns: schemas.map((schema) =>
        columnOf(
          schema,
          cells.map((cell) => cell[schema.name]),
        ),
      ),
    })),
    { maxLength: 6 },
  );
}

/** IoTDB keeps the first of two rows with one device and time, and lets a null erase an attribute. */
function stateAfter(written, asIotdb) {
  const state = new Map();
  for (const tablet of written) {
    const tag = tablet.columns.find(({ name }) => name === "k");
    const seen = new Set();
    tablet.timestamps.forEach((time, at) => {
      const device = JSON.stringify([tablet.device ?? tablet.table, tag ? cellAt(tag, at) : null]);
      if (asIotdb && at > 0) expect(time >= tablet.timestamps[at - 1]).toBe(true);
      if (asIotdb && seen.has(device + time)) return;
      seen.add(device + time);
      if (tablet.model === "table") state.set(device + time, "row");
      for (const column of tablet.columns) {
        const key = column.category === "ATTRIBUTE" ? device : device + time + column.name;
        const value = cellAt(column, at);
        if (value !== null && column !== tag) state.set(key, value);
        else if (asIotdb && column.category === "ATTRIBUTE") state.delete(key);
      }
    });
  }
  return state;
}

test.for(["tree", "table"])("the later write wins and a null erases nothing: %s", (model) => {
  fc.assert(
    fc.property(tablets(model), (written) => {
      expect(stateAfter(settle(written), true)).toEqual(stateAfter(written, false));
    }),
    { seed: 13, numRuns: 150 },
  );
});
