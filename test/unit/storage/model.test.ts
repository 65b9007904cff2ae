import { expect, test } from "vitest";
import { cellAt, columnOf } from "../../../core/tablet.ts";
import { ALL_TIME, storeRange, TIME_MAX, TIME_MIN } from "../../../core/time.ts";
import {
  fileName,
  filesThatOverride,
  inFlushOrder,
  inProgressOrder,
} from "../../../storage/files/manifest.ts";
import { keepCurrentCells } from "../../../storage/scan/current-cells.ts";
import { exportFile } from "../../../storage/scan/export.ts";
import { readFilePart } from "../../../storage/scan/file-part.ts";
import { cellsOfTablets, cellsOfTsFile, deviceOfRow, TestRegion } from "./harness.ts";

const SEEDS = Number(process.env.STORAGE_SEEDS ?? 10);
const WEEK = 7n * 86_400_000n;
const ORIGINS = [[], [{ deployment: "east", pipe: "p" }], [{ deployment: "west", pipe: "p" }]];
const TABLES = ["pumps", "valves"];
const FIELDS = ["a", "b", "c"];
const VALUES = {
  INT32: (n) => n,
  INT64: (n) => TIME_MAX - BigInt(n),
  DOUBLE: (n) => n + 0.5,
  TEXT: (n) => `é${n}`,
};
const TYPES = Object.keys(VALUES);
const without = (cells, goes) =>
  Object.fromEntries(Object.entries(cells).filter(([key]) => !goes(...key.split("|"))));

/** Drives a region and a plain map of cells with the same random steps. */
class World {
  cells = {};
  /** The origin that wrote each value. No two cells are ever given the same one. */
  writers = new Map();
  attributes = {};
  types = new Map();
  pins = new Map();
  written = [];
  counter = 0;

  constructor(model, seed) {
    let state = 1 + seed * 1_000_003;
    this.below = (n) => {
      state = (state * 48271) % 0x7fffffff;
      return state % n;
    };
    this.model = model;
    const tuning = seed % 3 === 0 ? { windowFiles: 4 } : {};
    this.region = new TestRegion(model, model === "tree" ? [] : TABLES.map(this.schema(1)), tuning);
  }

  pick = (list) => list[this.below(list.length)];
  some = (list) => list.filter(() => this.below(3) > 0);
  schema = (tags) => (name) => ({
    name,
    columns: ["t1", "t2", "t3"]
      .slice(0, tags)
      .map((tag) => ({ name: tag, type: "STRING", category: "TAG" })),
  });
  tagsOf = (table) => this.region.database.tables.find(({ name }) => name === table).columns;

  setTags(table, count) {
    const { tables } = this.region.database;
    this.region.alter({
      tables: tables.map((t) => (t.name === table ? this.schema(count)(table) : t)),
    });
  }

  time() {
    if (this.below(40) === 0) return this.pick([TIME_MIN, TIME_MAX, -1n]);
    return this.pick([0n, WEEK - 20n]) + BigInt(this.below(12) + (this.region.log.length >> 1));
  }

  range() {
    const start = this.pick([0n, WEEK - 20n]) + BigInt(this.below(30));
    return this.below(5) === 0 ? ALL_TIME : { start, end: start + BigInt(this.below(15)) };
  }

  write() {
    const inOrder = this.below(4) === 0;
    const first = this.pick([0n, WEEK - 20n]) + BigInt(this.below(30));
    const length = inOrder ? 20 : 1 + this.below(8);
    const timestamps = BigInt64Array.from({ length }, (_, at) =>
      inOrder ? first + BigInt(at) : this.time(),
    );
    const origin = this.pick(ORIGINS);
    const owner =
      this.model === "tree" ? `root.db.${this.pick(["d1", "d2", "x.d1"])}` : this.pick(TABLES);
    const column = (schema, value) =>
      columnOf(
        schema,
        Array.from({ length }, () => (!inOrder && this.below(4) === 0 ? null : value())),
      );
    const columns = this.some(FIELDS).map((name) => {
      const type = this.types.get(`${owner}.${name}`) ?? this.pick(TYPES);
      this.types.set(`${owner}.${name}`, type);
      return column({ name, type, category: "FIELD" }, () => {
        const value = VALUES[type](++this.counter);
        this.writers.set(value, origin);
        return value;
      });
    });
    let target = { model: "tree", device: owner, aligned: owner.endsWith("d2") };
    if (this.model === "table") {
      target = { model: "table", database: "db", table: owner };
      for (const tag of this.some(this.tagsOf(owner))) {
        columns.unshift(column(tag, () => (inOrder ? "x" : this.pick(["x", "y"]))));
      }
      const note = { name: "note", type: "STRING", category: "ATTRIBUTE" };
      if (this.below(2)) columns.push(column(note, () => `n${++this.counter}`));
    } else if (columns.length === 0) return;
    const tablet = { ...target, timestamps, columns };
    this.region.write(tablet, origin);
    this.written.push(tablet);
    cellsOfTablets([tablet], this.cells);
    if (this.model === "tree") return;
    const notes = columns.find(({ name }) => name === "note");
    for (const row of timestamps.keys()) {
      const device = deviceOfRow(tablet, row);
      this.attributes[device] = (notes && cellAt(notes, row)) ?? this.attributes[device] ?? null;
    }
  }

  deleteFromTree() {
    const range = this.range();
    const [device, field] = [this.pick(["root.db.d1", "root.db.d2"]), this.pick([...FIELDS, "*"])];
    this.region.delete({
      model: "tree",
      patterns: [`${device}.${field}`],
      range: storeRange(range),
    });
    const fields = field === "*" ? FIELDS : [field];
    if (range === ALL_TIME) for (const name of fields) this.types.delete(`${device}.${name}`);
    this.cells = without(
      this.cells,
      (d, time, name) => d === device && fields.includes(name) && isIn(range, time),
    );
  }

  deleteFromTable() {
    const table = this.pick(TABLES);
    const inTable = (device) => JSON.parse(device)[0] === table;
    const whole = { model: "table", database: "db", table };
    const clauses = [{ tags: [], range: storeRange(ALL_TIME) }];
    const kind = this.pick(["rows", "rows", "column", "column", "table", "tag"]);
    if (kind === "tag") this.setTags(table, this.tagsOf(table).length + 1);
    else if (kind === "table") {
      this.region.delete({ ...whole, clauses, devices: true });
      this.setTags(table, 1 + this.below(2));
      for (const name of FIELDS) this.types.delete(`${table}.${name}`);
      this.cells = without(this.cells, inTable);
      this.attributes = without(this.attributes, inTable);
    } else if (kind === "column") {
      const column = this.pick([...FIELDS, "note"]);
      this.region.delete({ ...whole, clauses, column });
      this.types.delete(`${table}.${column}`);
      this.cells = without(this.cells, (device, _, name) => inTable(device) && name === column);
      for (const device of Object.keys(this.attributes)) {
        if (column === "note" && inTable(device)) this.attributes[device] = null;
      }
    } else {
      const [range, value] = [this.range(), this.pick(["x", "y", null])];
      const tag = this.below(this.tagsOf(table).length) + 1;
      const clause = { tags: [[`t${tag}`, value]], range: storeRange(range) };
      this.region.delete({ ...whole, clauses: [clause] });
      this.cells = without(
        this.cells,
        (d, time) => inTable(d) && (JSON.parse(d)[tag] ?? null) === value && isIn(range, time),
      );
    }
  }

  change() {
    if (this.below(6) > 0) this.write();
    else if (this.model === "tree") this.deleteFromTree();
    else this.deleteFromTable();
  }

  /** Runs work during whose puts the world goes on, and which a failing put may cut short. */
  async disturbed(work) {
    const { region } = this;
    region.bucket.onPut = () => {
      if (this.below(8) === 0) this.change();
      if (this.below(16) === 0) throw new Error("R2 is down");
    };
    for (const outcome of await Promise.allSettled(work())) {
      if (outcome.status === "fulfilled") continue;
      if (!outcome.reason.message.endsWith("R2 is down")) throw outcome.reason;
      if (this.below(2)) region.restart();
    }
    region.bucket.onPut = () => {};
  }

  async step() {
    const { region } = this;
    const roll = this.below(24);
    const through = Math.max(0, region.log.length - this.below(3));
    if (roll < 13) this.change();
    else if (roll < 18) await this.disturbed(() => [region.files.flush(through)]);
    else if (roll < 19) await this.disturbed(() => [region.files.compact(), region.flush()]);
    else if (roll < 21) {
      region.now += this.pick([30_000, 700_000]);
      await this.disturbed(() => [region.files.maintain(), region.files.maintain()]);
    } else if (roll < 22) {
      await region.flush();
      const id = `pin${++this.counter}`;
      this.pins.set(id, { manifest: region.files.pin(id), cells: { ...this.cells } });
    } else if (roll < 23 && this.pins.size > 0) {
      const id = this.pick([...this.pins.keys()]);
      await this.checkPin(id);
      region.files.unpin(id);
      this.pins.delete(id);
    } else await this.checkQuery();
  }

  async checkQuery() {
    const [range, fields] = [this.range(), this.some(FIELDS)];
    const [all, narrowed, attributes] = [{}, {}, {}];
    for (const table of this.model === "tree" ? [null] : TABLES) {
      Object.assign(all, await this.region.cells({ table }));
      Object.assign(narrowed, await this.region.cells({ table, range, fields, descending: true }));
      if (table === null) continue;
      const devices = this.region.source().devices({ table, range, accepts: () => true });
      for await (const device of devices) {
        attributes[JSON.stringify(device.id)] = device.attributes.get("note") ?? null;
      }
    }
    expect(all).toEqual(this.cells);
    const isLeftOut = (_, time, name) => !isIn(range, time) || (name && !fields.includes(name));
    expect(narrowed).toEqual(without(this.cells, isLeftOut));
    expect(attributes).toEqual(this.attributes);
  }

  async checkPin(id) {
    const { region } = this;
    const { manifest, cells } = this.pins.get(id);
    expect(region.files.pin(id)).toEqual(manifest);
    const { files, tombstones } = manifest;
    expect(new Set(files.map(fileName)).size).toBe(files.length);
    const [inParts, exported] = [{}, {}];
    for (const file of inFlushOrder(files)) {
      const own = {};
      for (const { tablets, from, next } of await region.parts(file, {
        tombstones,
        maxBytes: 400,
      })) {
        const again = await readFilePart(region.fileRequest(file, { tombstones, from, to: next }));
        expect(cellsOfTablets(again.tablets)).toEqual(cellsOfTablets(tablets));
        cellsOfTablets(tablets, own);
      }
      const values = Object.values(own).filter((value) => value !== "row");
      for (const value of values) expect(this.writers.get(value)).toEqual(file.origin);
      Object.assign(inParts, own);
    }
    for (const file of inProgressOrder(files)) {
      const newer = filesThatOverride(file, files);
      await cellsOfTsFile(
        await exportFile(region.fileRequest(file, { tombstones, newer })),
        exported,
      );
    }
    expect(inParts).toEqual(cells);
    expect(exported).toEqual(cells);
  }
}

function isIn(range, time) {
  return BigInt(time) >= range.start && BigInt(time) <= range.end;
}

const runs = ["tree", "table"].flatMap((model) =>
  Array.from({ length: SEEDS }, (_, seed) => ({ model, seed })),
);

test.for(runs)("$model storage agrees with a map of cells, seed $seed", async ({ model, seed }) => {
  const world = new World(model, seed);
  const { region } = world;
  if (seed % 2 === 1) region.pageLimit = 2;
  for (let step = 0; step < 90; step++) await world.step();
  await world.checkQuery();

  const current = await keepCurrentCells(world.written, region.source(), region.database);
  const values = (cells) => without(cells, (_device, _time, name) => name === "");
  expect(values(cellsOfTablets(current.toReversed()))).toEqual(values(world.cells));

  await region.flush();
  await region.settle();
  expect(region.files.manifest().tombstones).toEqual([]);
  await region.files.compact();
  await region.settle();
  for (const id of world.pins.keys()) await world.checkPin(id);
  region.files.unpinAll("pin");
  await region.settle();
  await world.checkQuery();
  const { files } = region.files.manifest();
  expect(files.length).toBeLessThanOrEqual(2 * ORIGINS.length);
  expect([...region.bucket.objects.keys()].sort()).toEqual(files.map(({ key }) => key).sort());
  expect(region.tables.sqlite.exec("SELECT id FROM files").toArray()).toHaveLength(files.length);
  expect(region.files.bytes).toBe(files.reduce((sum, { bytes }) => sum + bytes, 0));
  expect(region.store.tombstones()).toEqual([]);
});
