/** The indexes of devices give what a filter over all of them would, in pages and in few reads. */
import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { compareDevices, tableDeviceId, treeDeviceId } from "../../../core/device.ts";
import { deviceOfSortKey, sortKeyOf } from "../../../core/device-order.ts";
import { QUERY_MS_MAX } from "../../../core/limits.ts";
import { compareTexts } from "../../../core/pattern/device-seek.ts";
import { compilePattern } from "../../../core/pattern/path-pattern.ts";
import { columnOf } from "../../../core/tablet.ts";
import { ALL_TIME, storeRange } from "../../../core/time.ts";
import { SeriesStore } from "../../../durable-objects/region/series.ts";
import { DeviceStore } from "../../../storage/files/device-store.ts";
import { Watermarks } from "../../../storage/files/watermarks.ts";
import { regionDatabase, regionMigrations, TestRegion } from "./harness.ts";

const count = (length, value = (at) => at) => Array.from({ length }, (_, at) => value(at));
const CHARACTERS = [...'\0\x01\x02\x03\x04 "\\u0a]é\ue000\uffff😀\u{10ffff}'];
const text = fc.string({ unit: fc.constantFrom(...CHARACTERS), maxLength: 3 });
const tag = fc.oneof(fc.constant(null), fc.constantFrom("a", "b", "\\u0001"), text);
const device = fc
  .tuple(fc.constantFrom("t", "t\0", "u"), fc.array(tag, { maxLength: 3 }))
  .map(([table, tags]) => tableDeviceId(table, tags));
const fleet = fc.uniqueArray(device, { selector: JSON.stringify, maxLength: 60, size: "max" });

function allOf(store, query) {
  const found = [];
  for (let from = ""; from !== null; ) {
    const page = store.page({ ...query, from });
    found.push(...page.devices);
    from = page.next;
  }
  return found;
}

const storeOf = ({ db }) => new DeviceStore(db.$client.sql);

test("sort keys are in the order of their devices, and give them back", () => {
  const check = (a, b) => {
    const [left, right] = [a, b].map(sortKeyOf);
    const order = Math.sign(compareDevices(a, b));
    expect(left < right ? -1 : Number(left > right)).toBe(order);
    expect(Buffer.compare(Buffer.from(left), Buffer.from(right))).toBe(order);
    expect(deviceOfSortKey(left)).toEqual(a);
  };
  fc.assert(fc.property(device, device, check), { seed: 1, numRuns: 2000 });
});

test("pages hold the devices that have the tags, in order", () => {
  const tables = regionDatabase();
  const store = storeOf(tables);
  const values = fc.option(fc.array(fc.oneof(tag, fc.constant("\ud800")), { maxLength: 4 }), {
    freq: 2,
  });
  const check = (ids, tags, limit) => {
    tables.sqlite.exec("DELETE FROM table_devices");
    for (const id of ids) store.add({ device: id, values: [] }, { edition: 1, now: 0 });
    const passes = (id) => tags.every((it, at) => it?.includes(id[at + 1] ?? null) ?? true);
    expect(allOf(store, { table: "t", tags, limit }).map((it) => it.device)).toEqual(
      ids.filter((id) => id[0] === "t" && passes(id)).sort(compareDevices),
    );
  };
  const filters = fc.array(values, { maxLength: 3 });
  fc.assert(fc.property(fleet, filters, fc.integer({ min: 1, max: 9 }), check), {
    seed: 1,
    numRuns: 200,
  });
});

test("the devices of release 0.1.0 come through the migration, whatever their tags hold", () => {
  const migrations = regionMigrations();
  const long = JSON.stringify([["note", "x".repeat(400_000)]]);
  const check = (ids) => {
    const tables = regionDatabase(migrations.slice(0, 1));
    const insert = (id, part, attributes) =>
      tables.sqlite.exec(
        "INSERT INTO table_devices VALUES (?, ?, ?)",
        "t",
        JSON.stringify(id) + part,
        attributes,
      );
    for (const id of ids) insert(id, "", JSON.stringify([["note", JSON.stringify(id)]]));
    insert(["long", "1"], "", long.slice(0, 333_333));
    insert(["long", "1"], "000001", long.slice(333_333));
    for (const statement of migrations.slice(1).flat()) tables.sqlite.exec(statement);
    const store = storeOf(tables);
    for (const id of ids) expect(store.find(id)?.values).toEqual([["note", JSON.stringify(id)]]);
    expect(JSON.stringify(allOf(store, { table: "long" })[0].values)).toBe(long);
  };
  fc.assert(fc.property(fleet, check), { seed: 1, numRuns: 8 });
});

test("marks that release 0.1.0 stored still tell what has been flushed", () => {
  const id = ["t", "a"];
  const rows = (time) => ({ timestamps: BigInt64Array.of(time), columns: [] });
  const first = new Watermarks("ms", () => undefined);
  first.split(id, rows(10n));
  const [{ marks }] = first.changedRows();
  const name = new Uint32Array(marks, 8)[0].toString(36);
  const stored = JSON.stringify([
    ["zz", "99"],
    [name, "10"],
    ["*", "50"],
    ["1", "99"],
  ]);
  const later = new Watermarks("ms", () => stored);
  const holds = (device, time) => later.mayHold(device, [time]);
  expect([holds(id, 10n), holds(id, 11n), holds(["t", "b"], 50n), holds(["t", "b"], 51n)]).toEqual([
    true,
    false,
    true,
    false,
  ]);
});

describe("a table's devices", () => {
  const t1 = { name: "t1", type: "STRING", category: "TAG" };
  const write = (region, table, ids, time, note) =>
    region.write({
      model: "table",
      database: "db",
      table,
      timestamps: new BigInt64Array(ids.length).fill(BigInt(time)),
      columns: [
        columnOf(t1, ids),
        columnOf(
          { name: "note", type: "STRING", category: "ATTRIBUTE" },
          ids.map(() => note),
        ),
        columnOf({ name: "v", type: "INT32", category: "FIELD" }, ids.map(Number)),
      ],
    });
  const regionOf = () =>
    new TestRegion(
      "table",
      ["t", "u"].map((name) => ({ name, columns: [t1] })),
    );
  const listed = async (source, request = {}) => {
    const found = [];
    const all = { table: "t", range: ALL_TIME, accepts: () => true, ...request };
    for await (const { id, attributes, stretches } of source.devices(all)) {
      const values = [];
      for await (const it of stretches({ fields: null, range: ALL_TIME, descending: false }))
        values.push(...(await it.read()).columns[0].values);
      found.push([id[1], attributes.get("note"), ...values]);
    }
    return found;
  };

  test("are read as of one moment for as long as a query may take, and then refused", async () => {
    const region = regionOf();
    region.pageLimit = 1;
    write(region, "t", ["1", "3", "5"], 1, "old");
    await region.flush();
    const source = region.source();
    const clauses = [{ tags: [["t1", "5"]], range: storeRange(ALL_TIME) }];
    write(region, "t", ["2", "3"], 2, "new");
    region.delete({ model: "table", database: "db", table: "t", clauses, forgets: true });
    await region.flush();
    await region.files.compact();
    expect(await listed(source)).toEqual([
      ["1", "old", 1],
      ["3", "old", 3],
      ["5", "old", 5],
    ]);
    expect(region.files.dueAt()).toBe(region.now + QUERY_MS_MAX);
    await region.settle();
    await expect(listed(source)).rejects.toMatchObject({ code: "QUERY_TIMEOUT" });
    expect(await listed(region.source())).toEqual([
      ["1", "old", 1],
      ["2", "new", 2],
      ["3", "new", 3, 3],
    ]);
    expect(region.tables.sqlite.exec("SELECT 1 FROM table_devices").toArray()).toHaveLength(3);
  });

  test("are all given to an export that outlasts a change of attributes", async () => {
    const region = regionOf();
    region.pageLimit = 1;
    write(region, "t", ["1", "3", "5"], 1, "old");
    await region.flush();
    const source = region.source();
    write(region, "t", ["3"], 2, "new");
    await region.flush();
    region.now += QUERY_MS_MAX;
    await region.files.maintain();
    expect(await listed(source)).toEqual([
      ["1", "old", 1],
      ["3", "new", 3],
      ["5", "old", 5],
    ]);
  });

  test("are found in a file of thousands and in the log, all of them or one", async () => {
    const region = regionOf();
    const name = (at) => String(at).padStart(4, "0");
    const flushed = count(1500, (at) => name(2 * at));
    for (const table of ["t", "u"]) write(region, table, flushed, 1, "a");
    await region.flush();
    for (const part of count(3))
      write(
        region,
        "u",
        count(334, (at) => name(9 * at + 3 * part)),
        2,
        "b",
      );
    const expected = count(3006).flatMap((at) => {
      const values = [at % 2 === 0 && at < 3000, at % 3 === 0].flatMap((has) => (has ? at : []));
      return values.length > 0 ? [[name(at), at % 3 === 0 ? "b" : "a", ...values]] : [];
    });
    expect(await listed(region.source(), { table: "u" })).toEqual(expected);
    // On both sides of where a leaf of the file's index ends.
    for (const id of [0, 510, 511, 512, 513, 1023, 2998, 3003].map(name)) {
      expect(await listed(region.source(), { table: "u", among: [["u", id]] })).toEqual(
        expected.filter(([other]) => other === id),
      );
    }
  });
});

describe("a tree's devices", () => {
  const node = fc.constantFrom("a", "ab", "b", "`a b`", "`a``b`", "`\uffff`", "`😀`");
  const path = fc
    .array(node, { minLength: 1, maxLength: 4 })
    .map((nodes) => ["root", ...nodes].join("."));
  const wild = fc.oneof(node, fc.constantFrom("*", "**", "a*", "*b"));
  const pattern = fc
    .tuple(fc.array(wild, { minLength: 1, maxLength: 4 }), fc.constantFrom("s0", "*", "**"))
    .map(([nodes, last]) => ["root", ...nodes, last].join("."));
  const tables = regionDatabase();
  const inOrder = (a, b) => compareDevices(treeDeviceId(a), treeDeviceId(b));

  test("are listed in every order, whether or not they have their keys yet", () => {
    const check = (paths, patterns, limit) => {
      tables.sqlite.exec("DELETE FROM devices");
      const store = new SeriesStore(tables.db);
      const nameOf = (it) => `s${it.length % 3}`;
      store.add(
        paths.map((it) => ({
          device: it,
          aligned: false,
          series: [{ name: nameOf(it), type: "INT32" }],
        })),
      );
      tables.sqlite.exec("UPDATE devices SET sort_key = NULL, shape = NULL WHERE rowid % 2 = 0");
      const list = (order) => {
        const found = [];
        let after = null;
        do {
          const page = store.list(patterns, after, { order, limit });
          found.push(...page.devices.map((it) => it.device));
          after = page.after;
        } while (after !== null);
        return found;
      };
      const compiled = patterns.map(compilePattern);
      const all = paths.filter((it) => compiled.some((one) => one.matches(`${it}.${nameOf(it)}`)));
      expect(list("path")).toEqual(all.sort(compareTexts));
      expect(list("descending")).toEqual(all.reverse());
      expect(list("device")).toEqual(all.sort(inOrder));
      if (patterns.some((it) => !it.endsWith(".*"))) return;
      const firsts = all.filter((it) => it === all.find((other) => nameOf(other) === nameOf(it)));
      expect(list("shape").sort(inOrder)).toEqual(firsts);
    };
    const paths = fc.uniqueArray(path, { maxLength: 40, size: "max" });
    const patterns = fc.array(pattern, { minLength: 1, maxLength: 3 });
    fc.assert(fc.property(paths, patterns, fc.integer({ min: 1, max: 5 }), check), {
      seed: 1,
      numRuns: 200,
    });
  });
});
