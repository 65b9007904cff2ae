import fc from "fast-check";
import { expect, test } from "vitest";
import { memoryStore } from "./memory-store.ts";
import { aggregatesOf, conditions, page, paged, pageSql, small } from "./plain-model.ts";

// Random queries against a plain model that filters, sorts and groups whole arrays.

const cell = fc.option(fc.integer({ min: 0, max: 5 }), { freq: 3 });
const rows = fc
  .uniqueArray(fc.record({ time: small, x: cell, y: cell }), {
    selector: (row) => row.time,
    maxLength: 14,
    size: "max",
  })
  .map((all) => all.filter(({ x, y }) => x !== null || y !== null).sort((a, b) => a.time - b.time));
const layout = fc.record({ stretchRows: fc.integer({ min: 1, max: 5 }), summaries: fc.boolean() });
const types = { x: "INT32", y: "DOUBLE" };

test("table queries agree with the model", async () => {
  const columns = [
    { name: "id", type: "STRING", category: "TAG" },
    ...Object.entries(types).map(([name, type]) => ({ name, type, category: "FIELD" })),
  ];
  const where = conditions(["x", "y"], [{ sql: "id = 'b'", holds: (row) => row.id === "b" }]);
  await fc.assert(
    fc.asyncProperty(
      fc.tuple(rows, rows, rows),
      layout,
      where,
      page,
      async (data, options, { sql, holds }, some) => {
        const devices = data.map((own, at) => ({ tags: ["abc"[at]], types, rows: own }));
        const { run } = memoryStore(devices, { ...options, schema: { name: "t", columns } });
        const kept = devices
          .flatMap(({ tags, rows: own }) => own.map((row) => ({ ...row, id: tags[0] })))
          .filter((row) => holds(row) === true);
        for (const [order, compare] of [
          ["time desc, id", (a, b) => b.time - a.time],
          ["x, id, time", (a, b) => (a.x ?? 9) - (b.x ?? 9)],
        ]) {
          const result = await run(
            `select time, id, x from t where ${sql} order by ${order} ${pageSql(some)}`,
          );
          expect(result.rows).toEqual(
            paged(kept.toSorted(compare), some).map(({ time, id, x }) => [BigInt(time), id, x]),
          );
        }
        const binOf = (row) => Math.floor((row.time - 1) / 5) * 5 + 1;
        const groups = ["a", "b", "c"].flatMap((id) =>
          [-9, -4, 1, 6, 11].map((bin) => [
            id,
            bin,
            kept.filter((row) => row.id === id && binOf(row) === bin),
          ]),
        );
        const grouped = await run(
          `select id, date_bin(5ms, time, 1), count(*), count(x), min(x), max(x), sum(x), avg(x), first(x), last(x) from t where ${sql} group by 1, 2 order by 1, 2`,
        );
        expect(grouped.rows).toEqual(
          groups
            .filter(([, , own]) => own.length)
            .map(([id, bin, own]) => [
              id,
              BigInt(bin),
              BigInt(own.length),
              ...aggregatesOf(own, "x"),
            ]),
        );
      },
    ),
    { seed: 4, numRuns: 400 },
  );
});

test("tree queries agree with the model", async () => {
  const names = ["a.x", "a.y", "b.x", "b.y"];
  await fc.assert(
    fc.asyncProperty(
      fc.tuple(rows, rows),
      layout,
      conditions(names),
      page,
      fc.boolean(),
      async ([a, b], options, { sql, holds }, some, descending) => {
        const { run } = memoryStore(
          [
            { path: "root.f.a", types, rows: a },
            { path: "root.f.b", types, rows: b },
          ],
          options,
        );
        const times = [...new Set([...a, ...b].map(({ time }) => time))].sort((p, q) => p - q);
        const cellAt = (name, time) =>
          ({ a, b })[name[0]].find((row) => row.time === time)?.[name[2]] ?? null;
        const kept = times
          .map((time) => ({
            time,
            ...Object.fromEntries(names.map((name) => [name, cellAt(name, time)])),
          }))
          .filter((row) => holds(row) === true);
        const tail = `order by time ${descending ? "desc" : "asc"} ${pageSql(some)}`;
        const ordered = (all) => paged(descending ? all.toReversed() : all, some);

        const raw = await run(`select *.* from root.f where ${sql} ${tail}`);
        expect(raw.rows).toEqual(
          ordered(kept).map((row) => [BigInt(row.time), ...names.map((name) => row[name])]),
        );

        const calls = ["a.x", "b.y"].flatMap((name) =>
          ["count", "min_value", "max_value", "sum", "avg", "first_value", "last_value"].map(
            (call) => `${call}(${name})`,
          ),
        );
        const grouped = await run(
          `select ${calls} from root.f where ${sql} group by ([-5, 11), 6ms) ${tail}`,
        );
        const windows = [-5, 1, 7].map((start) => {
          const own = kept.filter(({ time }) => time >= start && time < Math.min(start + 6, 11));
          return [BigInt(start), ...aggregatesOf(own, "a.x"), ...aggregatesOf(own, "b.y")];
        });
        expect(grouped.rows).toEqual(ordered(windows));
      },
    ),
    { seed: 5, numRuns: 400 },
  );
});
