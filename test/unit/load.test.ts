import { expect, test } from "vitest";
import { MIB } from "../../core/limits.ts";
import { growthStatement, LoadMeter } from "../../core/load.ts";

/** Each phase is seconds, with the calls and the MiB of each second. */
function loadAfter(phases, sqliteBytes = 0) {
  const meter = new LoadMeter(1000);
  let [now, bytes] = [0, 0];
  for (const [seconds, calls, mib] of phases) {
    for (let second = 0; second < seconds; second++, now += 1000, bytes += mib * MIB)
      for (let call = 0; call < calls; call++) meter.noteRequest(now, bytes);
  }
  return meter.read(now, bytes, sqliteBytes);
}

test.for([
  { name: "nothing", phases: [], share: 0 },
  { name: "steady calls", phases: [[300, 500, 0]], share: 0.5 },
  { name: "steady bytes", phases: [[300, 1, 18]], share: 0.75 },
  { name: "one large write", phases: [[1, 1, 24]], share: 0.1 },
  { name: "a full disk", phases: [[300, 1, 0]], sqliteBytes: 8192 * MIB, share: 0.8 },
  {
    name: "a rise",
    phases: [
      [300, 10, 0],
      [60, 900, 0],
    ],
    share: 0.9,
  },
  {
    name: "a burst that has passed",
    phases: [
      [30, 900, 0],
      [61, 0, 0],
    ],
    share: 0,
  },
])("the load of $name", ({ phases, sqliteBytes, share }) => {
  expect(loadAfter(phases, sqliteBytes).share).toBe(share);
});

test.for([
  ["tree", "root.f", 1, 0.69, null],
  ["tree", "root.f", 1, 0.7, "root.f SET PROPERTIES DATA_REGION_GROUP_NUM=2"],
  ["table", 'a"; b', 4, 1.2, '"a""; b" SET PROPERTIES DATA_REGION_GROUP_NUM=14'],
  ["table", "f", 200, 1, '"f" SET PROPERTIES DATA_REGION_GROUP_NUM=256'],
  ["table", "f", 256, 1, null],
])("%s %s with %i regions at %f", ([model, name, regionCount, share, rest]) => {
  expect(growthStatement({ model, name, regionCount }, share)).toBe(
    rest && `ALTER DATABASE ${rest}`,
  );
});
