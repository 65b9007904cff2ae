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
  expect(() => regionOf(["pumps"], { regionCount: 2, routingVersion: 2 })).toThrow(/routing/);
});
