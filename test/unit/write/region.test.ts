import { expect, test } from "vitest";
import { tableDeviceId, treeDeviceId } from "../../../core/device.ts";
import { regionOf } from "../../../core/region.ts";

const among = (regionCount) => ({ regionCount, routingVersion: 1 });

// Stored data relies on these. Another function needs another routing version.
test.for([
  [
    ["root.farm", "p1"],
    [2, 10, 234],
  ],
  [
    ["root.farm.north", "p1", "motor"],
    [0, 2, 82],
  ],
  [["pumps"], [1, 4, 20]],
  [
    ["pumps", ""],
    [1, 14, 62],
  ],
  [
    ["pumps", "p1"],
    [2, 6, 166],
  ],
  [
    ["pumps", "p", "1"],
    [0, 3, 195],
  ],
  [
    ["pumps", null, "p1"],
    [1, 4, 100],
  ],
  [
    ["pumps", "", "p1"],
    [2, 14, 62],
  ],
  [
    ["风机", "🌬"],
    [2, 0, 96],
  ],
])("version 1 sends %j to regions %j of 3, 16 and 256", ([device, regions]) => {
  expect([3, 16, 256].map((count) => regionOf(device, among(count)))).toEqual(regions);
  expect(regionOf([...device, null, null], among(256))).toBe(regions[2]);
});

test("paths and tags become the ids that the vectors are of", () => {
  expect(treeDeviceId("root.farm.p1")).toEqual(["root.farm", "p1"]);
  expect(treeDeviceId("root.farm.north.p1.motor")).toEqual(["root.farm.north", "p1", "motor"]);
  expect(tableDeviceId("pumps", [null, "p1", null])).toEqual(["pumps", null, "p1"]);
});

test("numbered devices spread evenly", () => {
  const counts = new Array(16).fill(0);
  for (let at = 0; at < 16_000; at++) counts[regionOf(["pumps", `p${at * 16}`], among(16))]++;
  expect(Math.min(...counts)).toBeGreaterThan(880);
  expect(Math.max(...counts)).toBeLessThan(1120);
});

test("a routing version from a newer release is not guessed at", () => {
  expect(() => regionOf(["pumps"], { regionCount: 2, routingVersion: 3 })).toThrow(/routing/);
});

const grownTo = (first, regionCount) => ({
  regionCount,
  routingVersion: 2,
  earlierCounts: [first],
});

// Stored data relies on these too.
test.for([
  [
    ["root.farm", "p1"],
    [0, 12, 142],
  ],
  [
    ["root.farm.north", "p1", "motor"],
    [1, 5, 212],
  ],
  [["pumps"], [2, 6, 179]],
  [
    ["pumps", "p1"],
    [3, 6, 174],
  ],
  [
    ["pumps", null, "p1"],
    [1, 4, 220],
  ],
  [
    ["风机", "🌬"],
    [1, 13, 166],
  ],
])("version 2 sends %j to regions %j after 1 to 4, 3 to 16 and 2 to 256", ([device, regions]) => {
  const routings = [grownTo(1, 4), grownTo(3, 16), grownTo(2, 256)];
  expect(routings.map((routing) => regionOf(device, routing))).toEqual(regions);
});

test.for([
  [1, [2, 3, 4, 16]],
  [3, [4, 7, 8, 20]],
  [7, [8, 256]],
])(
  "from %i regions to %j, devices move only to new ones, and end evenly spread",
  ([first, counts]) => {
    const devices = Array.from({ length: 50_000 }, (_, at) => ["pumps", `p${at}`]);
    let [before, homes] = [first, devices.map((device) => regionOf(device, among(first)))];
    for (const count of counts) {
      const now = devices.map((device) => regionOf(device, grownTo(first, count)));
      expect(now.filter((home, at) => home !== homes[at] && home < before)).toEqual([]);
      const sizes = new Array(count).fill(0);
      for (const home of now) sizes[home]++;
      const mean = devices.length / count;
      expect(Math.max(...sizes.map((size) => Math.abs(size - mean)))).toBeLessThan(
        4 * Math.sqrt(mean),
      );
      [before, homes] = [count, now];
    }
  },
);
