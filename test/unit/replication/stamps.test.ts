import fc from "fast-check";
import { expect, test } from "vitest";
import { deviceKey, treeDevicePath } from "../../../core/device.ts";
import { acknowledged, NEW_RECEIVER } from "../../../core/replication/marks.ts";
import { withoutOwnOverwrites } from "../../../core/replication/overwrites.ts";
import { compareStamps, HybridClock, NO_ROW, stampAt, stampsOf } from "../../../core/stamp.ts";
import { cellAt, columnOf, stampsIn } from "../../../core/tablet.ts";
import { ALL_TIME, storeRange, TIME_MAX, TIME_MIN } from "../../../core/time.ts";
import { framesOfPacked, packEntries } from "../../../formats/log-entry.ts";
import { encodeWrites, withStamps } from "../../../formats/stamps/frames.ts";
import { decodeTablet, encodeTablet } from "../../../formats/tablet/binary.ts";
import { Conflicts } from "../../../storage/conflicts.ts";
import { withoutRemoved } from "../../../storage/removals.ts";
import { deviceOfRow, TestRegion, treeTablet } from "../storage/harness.ts";

const stamped = (tablet, clock: number) => ({ ...tablet, stamps: stampsOf([clock, 1]) });

/** `device|time|column` to the value and the stamp. An attribute has no time, and a row no column. */
function stampedCells(tablets, cells = {}) {
  for (const tablet of tablets) {
    for (const [row, time] of tablet.timestamps.entries()) {
      const device = deviceOfRow(tablet, row);
      if (tablet.model === "table")
        cells[`${device}|${time}|`] = ["row", ...stampAt(tablet.stamps, row)];
      for (const column of tablet.columns) {
        const value = cellAt(column, row);
        if (value === null || column.category === "TAG") continue;
        const at = column.category === "FIELD" ? time : "";
        cells[`${device}|${at}|${column.name}`] = [
          value,
          ...stampAt(stampsIn(tablet, column), row),
        ];
      }
    }
  }
  return cells;
}

function tableTablet(times: number[], cells: Record<string, unknown[]>) {
  const categories = { t1: "TAG", note: "ATTRIBUTE" };
  const columns = Object.entries(cells).map(([name, values]) => {
    const category = categories[name] ?? "FIELD";
    return columnOf({ name, type: category === "FIELD" ? "DOUBLE" : "STRING", category }, values);
  });
  const timestamps = BigInt64Array.from(times, BigInt);
  return { model: "table", database: "db", table: "t", timestamps, columns };
}

test("a clock passes all that it has seen, and two copies of it give different stamps", () => {
  const [clock, copy] = [new HybridClock(0), new HybridClock(0)];
  const first = clock.tick(5);
  expect(first[0]).toBe(5000);
  expect(compareStamps(copy.tick(5), first)).not.toBe(0);
  expect(clock.tick(1)[0]).toBe(5001);
  clock.observe(9000);
  expect(clock.tick(6)[0]).toBe(9001);
  expect(clock.tick(60_000)[1]).not.toBe(first[1]);
});

test("frames keep their stamps, by write, row and cell", () => {
  const stamp = fc.tuple(
    fc.constantFrom(-1, 0, 7, 1.8e15, 9e15),
    fc.constantFrom(0, 1, 2 ** 48 - 1),
  );
  const stamps = fc
    .oneof(
      fc.array(stamp, { minLength: 1, maxLength: 1 }),
      fc.array(stamp, { minLength: 3, maxLength: 3 }),
    )
    .map((pairs) => Float64Array.from(pairs.flat()));
  const frame = fc.tuple(stamps, fc.option(stamps, { nil: undefined })).map(([rows, own]) => {
    const { columns, ...rest } = treeTablet("d", [1, 2, 3], { a: [1, 2, 3], b: [4, 5, 6] });
    return encodeTablet({
      ...rest,
      stamps: rows,
      columns: [columns[0], { ...columns[1], stamps: own }],
    });
  });
  fc.assert(
    fc.property(fc.array(frame, { minLength: 1 }), (frames) => {
      const bare = frames.map(({ header, bytes }) => ({ header, bytes }));
      const writes = encodeWrites(frames);
      const cellsOf = (some) => some.map((it) => stampedCells([decodeTablet(it)]));
      expect(cellsOf(withStamps(bare, writes))).toEqual(cellsOf(frames));
      if (writes.length > 1)
        expect(() => withStamps(bare, writes.subarray(0, -1))).toThrow(/malformed/);
    }),
    { seed: 1 },
  );
});

test("an entry has room for stamps that are larger than their values", () => {
  const length = 60_000;
  const stamps = Float64Array.from(
    { length: 2 * length },
    (_, at) => (at * 1_234_567_891) % 2 ** 47,
  );
  const times = Array.from({ length }, (_, at) => at);
  const entries = packEntries([{ ...treeTablet("d", times, { v: times }), stamps }]);
  for (const { writes } of entries) expect(writes?.length).toBeLessThan(512 * 1024);
  const frames = entries.flatMap(framesOfPacked);
  expect(frames.flatMap((it) => [...(it.stamps?.rows ?? [])])).toEqual([...stamps]);
});

test.for(["tree", "table"])(
  "each %s cell keeps its stamp through flushes, compactions and deletions",
  async (model) => {
    const time = fc.constantFrom(TIME_MIN, -5n, 1n, 2n, 3n, 2n ** 40n, TIME_MAX);
    const cell = fc.option(fc.integer({ min: 0, max: 9 }));
    const step = fc.oneof(
      {
        weight: 6,
        arbitrary: fc.record({
          device: fc.constantFrom("p", "q"),
          note: fc.constantFrom(null, "x", "y"),
          rows: fc.array(fc.tuple(time, cell, cell), { minLength: 1, maxLength: 4 }),
        }),
      },
      { weight: 1, arbitrary: fc.record({ erase: time, age: fc.nat(5) }) },
      { weight: 3, arbitrary: fc.constantFrom("flush", "compact", "restart") },
    );
    await fc.assert(
      fc.asyncProperty(fc.array(step, { maxLength: 30, size: "max" }), async (steps) => {
        const columns = [{ name: "t1", type: "STRING", category: "TAG" }];
        const region = new TestRegion(model, model === "tree" ? [] : [{ name: "t", columns }]);
        const expected = {};
        for (const [at, it] of steps.entries()) {
          if (it === "flush") await region.flush();
          else if (it === "compact") await region.files.compact();
          else if (it === "restart") region.restart();
          else if ("erase" in it) {
            const range = storeRange({ start: TIME_MIN, end: it.erase });
            const deletion =
              model === "tree"
                ? { model, patterns: ["root.db.**"], range }
                : { model, database: "db", table: "t", clauses: [{ tags: [], range }] };
            const index = region.log.push({
              kind: "delete",
              index: region.log.length + 1,
              origin: [],
            });
            region.files.recordDeletion({
              index,
              deletion,
              origin: [],
              stamp: [at - it.age, 2],
              contested: true,
            });
            for (const [key, [, clock]] of Object.entries(expected)) {
              const [, when] = key.split("|");
              if (when !== "" && BigInt(when) <= it.erase && clock <= at - it.age)
                delete expected[key];
            }
          } else {
            const [times, a, b] = [0, 1, 2].map((place) => it.rows.map((row) => row[place]));
            const tablet = stamped(
              model === "tree"
                ? treeTablet(it.device, times, { a, b })
                : tableTablet(times, {
                    t1: a.map(() => it.device),
                    note: a.map(() => it.note),
                    a,
                    b,
                  }),
              at + 1,
            );
            region.write(tablet, at % 3 === 0 ? [{ deployment: "east", pipe: "p" }] : []);
            stampedCells([tablet], expected);
          }
        }
        await region.flush();
        const found = {};
        for (const file of region.files.manifest().files) {
          for (const { tablets } of await region.parts(file, { stamps: true })) {
            for (const [key, cell] of Object.entries(stampedCells(tablets))) {
              if (cell[1] >= (found[key]?.[1] ?? 0)) found[key] = cell;
            }
          }
        }
        for (const { device, values } of model === "table" ? region.devicesOf("t") : []) {
          for (const [name, value, stamp] of values)
            found[`${deviceKey(device)}||${name}`] = [value, ...stamp];
        }
        expect(found).toEqual(expected);
      }),
      { seed: 1, numRuns: 60 },
    );
  },
);

test("attributes that come again unchanged cost a flush no row for each device", async () => {
  const region = new TestRegion("table", [
    { name: "t", columns: [{ name: "t1", type: "STRING", category: "TAG" }] },
  ]);
  const ids = Array.from({ length: 200 }, (_, at) => `d${at}`);
  for (const clock of [1, 2]) {
    region.write(
      stamped(
        tableTablet(
          ids.map(() => clock),
          { t1: ids, note: ids },
        ),
        clock,
      ),
    );
    region.tables.statements.length = 0;
    await region.flush();
  }
  expect(region.tables.statements.filter((it) => /(INTO|UPDATE) table_devices/.test(it))).toEqual(
    [],
  );
  expect(region.files.attributes([["t", "d7"]])[0].values).toEqual([["note", "d7", [2, 1]]]);
});

test.for([
  { name: "a newer cell stands", arriving: [6, 1], left: [1, 2], superseded: undefined },
  { name: "an older cell loses, and is counted", arriving: [4, 9], left: [2], superseded: 1 },
  { name: "a lesser node loses a tie", arriving: [5, 1], left: [2], superseded: 1 },
  { name: "a repeat is left out, and is not counted", arriving: [5, 2], left: [2], superseded: 0 },
])("$name", ({ arriving, left, superseded }) => {
  const tablet = { ...treeTablet("d", [1, 2], { v: [1, 2] }), stamps: stampsOf(arriving) };
  const conflicts = new Conflicts([tablet], { tables: [] });
  const [{ key, id }] = conflicts.footprints;
  expect(treeDevicePath(id)).toBe("root.db.d");
  conflicts.meetRows(key, { ...treeTablet("d", [1], { v: [0] }), stamps: stampsOf([5, 2]) });
  const winners = conflicts.winners();
  expect([...(winners?.tablets ?? [tablet])[0].columns[0].values]).toEqual(left);
  expect(winners?.superseded).toBe(superseded);
});

test("a deletion takes an older row but not its attributes, and spares what its pipe excludes", () => {
  const range = storeRange(ALL_TIME);
  const remove = (tablet, key, change) =>
    withoutRemoved(
      [stamped(tablet, 1)],
      new Map([[key, [{ change: { kind: "delete", ...change }, stamp: [2, 1] }]]]),
    );
  const clauses = [{ tags: [["t1", "p"]], range }];
  const row = tableTablet([1, 1], { t1: ["p", "q"], note: ["x", null], a: [1, 2] });
  const left = remove(row, "db", {
    database: "db",
    deletion: { model: "table", database: "db", table: "t", clauses },
  });
  expect(left.superseded).toBe(1);
  expect(stampedCells(left.tablets)).toEqual({
    '["t","p"]|1|': ["row", ...NO_ROW],
    '["t","p"]||note': ["x", 1, 1],
    '["t","q"]|1|': ["row", 1, 1],
    '["t","q"]|1|a': [2, 1, 1],
  });
  const sparing = {
    database: "root.db",
    deletion: { model: "tree", patterns: ["root.db.**"], range },
    spares: { patterns: ["root.db.d.b"], prefixes: [] },
  };
  const { tablets } = remove(treeTablet("d", [1], { a: [1], b: [2] }), "root.db", sparing);
  expect(Object.keys(stampedCells(tablets))).toEqual(["root.db.d|1|b"]);
});

test("of two values that one write gives a cell, only the later travels when it is parted", () => {
  const twice = [
    stamped(treeTablet("d", [1, 2], { v: [1, 2] }), 1),
    stamped(treeTablet("d", [1], { v: [3] }), 1),
  ];
  expect(
    withoutOwnOverwrites(twice).map((it) =>
      [0, 1].map((row) => cellAt(it.columns[0], row) ?? null),
    ),
  ).toEqual([
    [null, 2],
    [3, null],
  ]);
  const twoWrites = [twice[0], stamped(twice[1], 2)];
  expect(withoutOwnOverwrites(twoWrites)).toBe(twoWrites);
});

test("a sender goes back as far as the receiver has lost, and returns what that wrote under other ids", () => {
  const sent = { sender: "s", before: "4", positions: ["5", "6"], progress: 40 };
  const none = { reached: {}, superseded: 0 };
  let state = acknowledged({ ...NEW_RECEIVER, lastUnlogged: "3" }, sent, {
    ...none,
    reached: { "1-0": 1 },
    receiver: { id: "r", formerIds: [] },
  });
  expect(state.marks).toEqual([
    { store: "1-0", sender: "s", position: "6", first: { position: "4", progress: 40 } },
  ]);
  expect(acknowledged(state, sent, none)).toBe(state);
  const gap = (position: string) => ({ since: { position, progress: 30 }, stores: ["1-0"] });
  expect(acknowledged(state, sent, { ...none, gap: gap("2") }).refill).toMatchObject({
    unlogged: true,
  });
  state = acknowledged(state, sent, {
    ...none,
    gap: gap("3"),
    receiver: { id: "r.2", formerIds: ["r"] },
  });
  expect(state).toMatchObject({
    marks: [],
    refill: { after: 30, unlogged: false, returning: ["r"] },
  });
});

test("a sender returns what was written under ids that its receiver has forgotten, after every restore", () => {
  const sent = { sender: "s", before: "", positions: [], progress: 0 };
  let state = NEW_RECEIVER;
  const refillFor = (id: string, ...formerIds: string[]) => {
    const answer = { reached: {}, superseded: 0, receiver: { id, formerIds } };
    state = acknowledged({ ...state, refill: undefined }, sent, answer);
    return state.refill;
  };
  expect(refillFor("r")).toBeUndefined();
  expect(refillFor("r.1", "r")).toMatchObject({ returning: ["r"], forgotten: [] });
  expect(refillFor("r.2", "r")).toMatchObject({ returning: ["r", "r.1"], forgotten: ["r.1"] });
  expect(refillFor("r.3", "r")).toMatchObject({
    returning: ["r", "r.1", "r.2"],
    forgotten: ["r.1", "r.2"],
  });
  expect(refillFor("another")).toBeUndefined();
});
