/** A seed's data, as generations of writes and deletions that both models are given. */
import { Random } from "../../../workload/random.ts";

export const FIELDS = {
  ok: "BOOLEAN",
  /** Small, with ties. */
  n: "INT32",
  /** From 0 to 3, in runs. */
  k: "INT32",
  /** `l` and `d` never repeat, so that they can order rows and choose one. */
  l: "INT64",
  /** The edges of 64 bits and of 53. */
  big: "INT64",
  f: "FLOAT",
  d: "DOUBLE",
  note: "TEXT",
  s: "STRING",
  bin: "BLOB",
  ts: "TIMESTAMP",
  dt: "DATE",
} as const;
export type Field = keyof typeof FIELDS;
export const FIELD_NAMES = Object.keys(FIELDS) as Field[];

export interface Device {
  /** Its table, and in the tree its path below the database. */
  table: "m" | "e" | "edge";
  path: string;
  site: string | null;
  /** Alone tells the devices of a table apart. */
  id: string | null;
  model: string | null;
  isAligned: boolean;
  fields: Field[];
}

/** Values are SQL literals; a missing one is null. */
export type Row = { time: bigint; values: Partial<Record<Field, string>> };

export type Change =
  | { kind: "write"; device: Device; rows: Row[] }
  | { kind: "delete"; device: Device; from: bigint; to: bigint };

export interface Dataset {
  devices: Device[];
  /** The times that the devices of `m` and `e` draw from, in order. */
  instants: number[];
  generations: Change[][];
}

const without = (...absent: Field[]): Field[] => FIELD_NAMES.filter((it) => !absent.includes(it));
const deviceOf = (
  ...[table, path, site, id, model, isAligned, fields = FIELD_NAMES]: [
    Device["table"],
    string,
    string | null,
    string | null,
    string | null,
    boolean,
    Field[]?,
  ]
): Device => ({ table, path, site, id, model, isAligned, fields });

const DEVICES = [
  deviceOf("m", "plant.north.d1", "north", "d1", "A", true),
  deviceOf("m", "plant.north.d2", "north", "d2", "B", false),
  deviceOf("m", "plant.south.d1", "south", "d3", "A", false),
  deviceOf("m", "plant.south.d4", "south", "d4", null, true, without("f", "note", "dt")),
  deviceOf("m", "plant.west.d5", null, "d5", "C", false, without("n", "ok", "bin")),
  deviceOf("m", "plant.west.d6", "west", null, "B", true),
  deviceOf("e", "events.d1", "north", "d1", "A", false),
  deviceOf("e", "events.d3", "south", "d3", "B", true),
  deviceOf("e", "events.d9", null, "d9", null, false),
  deviceOf("edge", "edge.d1", "north", "d1", "A", true),
  deviceOf("edge", "edge.d2", "south", "d2", "B", false),
];

export const MINUTE_MS = 60_000;
/** Around a new year, month ends, a leap day, and the clock changes of New York and Berlin. */
export const BURSTS: number[] = [
  "2023-12-31T22:00Z",
  "2024-01-31T22:00Z",
  "2024-02-29T21:00Z",
  "2024-03-10T05:00Z",
  "2024-03-30T22:30Z",
  "2024-05-15T10:00Z",
].map(Date.parse);
export const BURST_MINUTES = 240;
/** IoTDB refuses a time of more than 13 digits. */
const EDGE_TIMES = [
  -999_999_999_999n,
  -86_400_001n,
  -1n,
  0n,
  1n,
  2n ** 31n,
  2n ** 32n + 1n,
  9_999_999_999_999n,
];
const BIG = [
  2n ** 63n - 1n,
  2n ** 63n - 2n,
  1n - 2n ** 63n,
  -(2n ** 63n),
  2n ** 53n + 1n,
  2n ** 53n,
  -(2n ** 53n) - 1n,
  2n ** 31n,
  0n,
  -1n,
];
export const WORDS = [
  "pump",
  "Pump",
  "valve",
  "fan 2",
  " idle ",
  "a_b",
  "50%",
  "it's",
  "größe",
  "风机",
  "12",
  "",
];
const GENERATIONS = 4;
const EVENTS = 30;
/** A prime above the number of values drawn, so that stepping through its residues repeats none. */
const UNIQUE_MODULUS = 100_003;

/** Every fifth seed has thousands of rows, to cross the edges of batches and pages. */
export function isDense(seed: number): boolean {
  return seed % 5 === 0;
}

export function quoted(text: string | null): string {
  return text === null ? "null" : `'${text.replaceAll("'", "''")}'`;
}

export function datasetOf(seed: number): Dataset {
  const random = new Random(seed);
  const stepMs = isDense(seed) ? 5_000 : 5 * MINUTE_MS;
  const drawn = BURSTS.flatMap((start) =>
    Array.from({ length: isDense(seed) ? 400 : 11 }, () => {
      const jitter = random.percent(20) ? random.below(1000) : 0;
      return start + random.below((BURST_MINUTES * MINUTE_MS) / stepMs) * stepMs + jitter;
    }),
  );
  const instants = [...new Set(drawn)].sort((a, b) => a - b);
  // No two events share a time, so `e` has a first and a last row under any grouping.
  const events = random.some(instants, (100 * EVENTS) / instants.length);
  const eventDevices = DEVICES.filter(({ table }) => table === "e");
  const owners = events.map(() => random.pick(eventDevices));
  const nextRow = rowMaker(random);
  const generations: Change[][] = Array.from({ length: GENERATIONS }, () => []);
  for (const device of DEVICES) {
    const times = {
      m: () => random.some(instants, 60),
      e: () => events.filter((_, at) => owners[at] === device),
      edge: () => random.some(EDGE_TIMES, 80),
    }
      [device.table]()
      .map(BigInt);
    const batches: Row[][] = generations.map(() => []);
    for (const [at, time] of times.entries()) {
      const onTime = Math.floor((at * GENERATIONS) / times.length);
      const later = (): number => onTime + random.below(GENERATIONS - onTime);
      batches[random.percent(15) ? later() : onTime].push(nextRow(device, time));
      if (random.percent(12)) batches[later()].push(nextRow(device, time));
    }
    for (const [generation, rows] of batches.entries()) {
      // A time that comes twice in a generation comes in two statements.
      const seen = new Set<bigint>();
      const firsts = new Set(rows.filter(({ time }) => !seen.has(time) && seen.add(time)));
      for (const part of [[...firsts].reverse(), rows.filter((row) => !firsts.has(row))]) {
        if (part.length > 0) generations[generation].push({ kind: "write", device, rows: part });
      }
      if (times.length === 0 || !random.percent(25)) continue;
      const first = random.below(times.length);
      const last = Math.min(times.length - 1, first + random.below(1 + (times.length >> 3)));
      generations[generation].push({ kind: "delete", device, from: times[first], to: times[last] });
    }
  }
  return { devices: DEVICES, instants, generations };
}

function rowMaker(random: Random): (device: Device, time: bigint) => Row {
  let residue = random.below(UNIQUE_MODULUS);
  let level = 0;
  const makers: Record<Field, () => unknown> = {
    ok: () => random.percent(65),
    n: () => random.below(41) - 20,
    k: () => level,
    l: () => residue - 30_000,
    big: () => random.pick(BIG),
    f: () => ((random.below(801) - 200) / 20).toFixed(2),
    d: () => ((((residue * 31) % UNIQUE_MODULUS) - 40_000) / 200).toFixed(3),
    note: () => quoted(random.pick(WORDS)),
    s: () => quoted(random.pick(WORDS)),
    bin: () => `X'${random.pick(["00", "41", "4142", "CAFE", "7F80FF"])}'`,
    ts: () => random.pick(BURSTS) + random.below(BURST_MINUTES) * MINUTE_MS,
    dt: () =>
      quoted(random.pick(["1969-12-31", "2023-12-31", "2024-02-29", "2024-03-01", "2024-03-31"])),
  };
  return (device, time) => {
    residue = (residue + 61_803) % UNIQUE_MODULUS;
    if (random.percent(30)) level = random.below(4);
    const present = random.some(device.fields, random.percent(10) ? 25 : 85);
    const fields = present.length > 0 ? present : (["k"] as const);
    return { time, values: Object.fromEntries(fields.map((it) => [it, String(makers[it]())])) };
  };
}

/** What a device holds in the end: the later write wins by cell, and a null erases nothing. */
export function finalRows(dataset: Dataset, device: Device): Row[] {
  const rows = new Map<bigint, Row["values"]>();
  for (const change of dataset.generations.flat()) {
    if (change.device !== device) continue;
    if (change.kind === "write") {
      for (const { time, values } of change.rows) rows.set(time, { ...rows.get(time), ...values });
    } else {
      for (const time of rows.keys())
        if (change.from <= time && time <= change.to) rows.delete(time);
    }
  }
  return Array.from(rows, ([time, values]) => ({ time, values }));
}
