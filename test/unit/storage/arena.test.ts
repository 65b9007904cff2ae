import { expect, test } from "vitest";
import { Arena } from "../../../core/arena.ts";
import { MIB } from "../../../core/limits.ts";
import { columnOf, type Tablet } from "../../../core/tablet.ts";
import { decodeEntry, encodeEntry, packEntries } from "../../../formats/log-entry.ts";
import { encodeTablet } from "../../../formats/tablet/binary.ts";
import { seeded } from "../tsfile/samples.ts";

test("arrays never overlap, whatever their sizes, and start at a multiple of 8", () => {
  const [arena, random] = [new Arena(), seeded(1)];
  const arrays = Array.from({ length: 40 }, (_, at) =>
    arena.bytes(1 + random(at % 4 === 0 ? 3 * MIB : 1000)).fill(at),
  );
  for (const [at, array] of arrays.entries())
    expect([array.byteOffset % 8, array[0], array.at(-1)]).toEqual([0, at, at]);
});

test("a rewound arena gives its pages again, and values are zeros all the same", () => {
  const arena = new Arena();
  const first = arena.bytes(MIB).fill(7);
  arena.position = 0;
  const values = arena.values("DOUBLE", 1000) as Float64Array;
  expect(values.buffer).toBe(first.buffer);
  expect(values).toEqual(new Float64Array(1000));
});

test("it lets go of the pages that only an earlier use needed", () => {
  const arena = new Arena();
  for (let count = 0; count < 8; count++) arena.bytes(MIB);
  arena.position = 1;
  expect(arena.size).toBe(8 * MIB);
  arena.trim();
  expect(arena.size).toBe(4 * MIB);
});

test("frames that pass through reused buffers come back to the byte, packed or not", () => {
  const random = seeded(2);
  const tablets = [301, 45, 3, 200].map((rows, at): Tablet => {
    const cells = <T>(cell: () => T): (T | null)[] =>
      Array.from({ length: rows }, () => (random(9) === 0 ? null : cell()));
    const noise = (): number => random(2 ** 31) / 7;
    return {
      model: "tree",
      device: `root.a.${"d".repeat(at + 1)}`,
      aligned: true,
      timestamps: BigInt64Array.from({ length: rows }, (_, row) => BigInt(row)),
      columns: Array.from({ length: 9 }, (_, column) =>
        at % 2 === 1
          ? columnOf({ name: `s${column}`, type: "DOUBLE", category: "FIELD" }, cells(noise))
          : columnOf(
              { name: `s${column}`, type: "INT32", category: "FIELD" },
              cells(() => random(9)),
            ),
      ),
    };
  });
  const [packed] = packEntries(tablets);
  const draft = { kind: "insert", index: 1, writtenAt: 0, catalogVersion: 0, origin: [] } as const;
  const stored = encodeEntry({ ...draft, tablets: packed.tablets, writes: new Uint8Array(0) });
  const arena = new Arena();
  arena.bytes(MIB).fill(0xff);
  arena.position = 0;
  const entry = decodeEntry(stored, "region", 1, arena);
  expect(arena.position).toBeGreaterThan(stored.length);
  expect(entry.kind === "insert" && entry.frames.map(({ bytes }) => bytes)).toEqual(
    tablets.map((tablet) => encodeTablet(tablet).bytes),
  );
});
