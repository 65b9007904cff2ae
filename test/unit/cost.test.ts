import { expect, test } from "vitest";
import { estimateFleet } from "../../core/cost/fleet.ts";
import { billFor, MONTH_SECONDS, OBJECT_GB } from "../../core/cost/prices.ts";
import { arrivalOf, TrafficMeter } from "../../core/cost/traffic.ts";
import { settingsOf } from "../../core/settings.ts";
import { readPage } from "../support/manual.ts";

const FLEET = {
  devices: 5000,
  intervalSeconds: 10,
  route: "http",
  rows: 1,
  values: 2,
  groups: 1,
  pipes: 0,
  queriesPerMinute: 0,
};
const estimate = (changes, variables = {}) =>
  estimateFleet({ ...FLEET, ...changes }, settingsOf(variables));

test.for([
  { usage: {}, dollars: 5 },
  { usage: { workerRequests: 10e6, rowsWritten: 50e6, r2Gb: 10 }, dollars: 5 },
  { usage: { workerRequests: 110e6 }, dollars: 35 },
  { usage: { rowsWritten: 2000 * MONTH_SECONDS }, dollars: 5139 },
  { usage: { objectGbSeconds: 400e3 + OBJECT_GB * MONTH_SECONDS }, dollars: 9.15 },
  { usage: { r2Writes: 1e6 + MONTH_SECONDS, logEvents: 30e6 }, dollars: 22.66 },
])("$usage costs $dollars", ({ usage, dollars }) => {
  expect(billFor(usage).dollars).toBe(dollars);
});

test.for([
  { devices: 50_000 },
  { intervalSeconds: 1 },
  { route: "http-key" },
  { rows: 1000 },
  { values: 100 },
  { groups: 2 },
  { pipes: 1 },
  { queriesPerMinute: 60 },
  { regions: 4 },
])("%o costs more", (changes) => {
  expect(estimate(changes).dollars).toBeGreaterThan(estimate({}).dollars + 1);
});

test("the settings that gather writes count", () => {
  const apart = estimate({}, { HEADRACE_WRITE_GATHER_MS: "0" });
  expect(apart.dollars).toBeGreaterThan(5 * estimate({}).dollars);
  const ungathered = estimate({ route: "stream" }, { HEADRACE_STREAM_GATHER_MS: "0" });
  expect(ungathered.dollars).toBeGreaterThan(3 * estimate({ route: "stream" }).dollars);
});

test("a fleet gets the regions that it needs, unless it is told how many", () => {
  expect(estimate({})).toMatchObject({ regions: 1, load: 0.5 });
  expect(estimate({ devices: 50_000 }).regions).toBe(15);
  expect(estimate({ devices: 50_000, regions: 2 })).toMatchObject({ regions: 2, load: 2.5 });
  expect(estimate({ devices: 50_000, route: "mqtt" }).regions).toBe(1);
});

test("a region's rates are those of its log, made up as the writes since it woke were", () => {
  const meter = new TrafficMeter(0, 100);
  const growth = { seconds: 1000, entries: 2000, tablets: 9000, logBytes: 5e6 };
  expect(meter.read(0, 100, growth)).toMatchObject({
    entries: 2,
    appends: 2,
    requests: 2,
    keys: 0,
  });
  for (let at = 0; at < 3; at++) meter.noteAppend(true, arrivalOf(0, 1));
  meter.noteAppend(false, arrivalOf(40, 2));
  meter.noteQuery(30);
  expect(meter.read(60_000, 102, growth)).toEqual({
    entries: 2,
    tablets: 9,
    logBytes: 5000,
    appends: 4,
    keys: 3,
    requests: 3.5,
    messages: 20,
    queries: 0.5,
  });
});

test("the manual's table is what the model gives", () => {
  const columns = [
    {},
    { route: "stream" },
    { route: "mqtt" },
    { pipes: 1 },
    { route: "mqtt", pipes: 1 },
    { route: "mqtt", queriesPerMinute: 60 },
  ];
  const rows = [
    ...readPage("docs/guides/cost.md").matchAll(/^\| ([\d,]+) +\| (\d+)([sm]) +\|(.*)\|$/gm),
  ];
  expect(rows.length).toBeGreaterThan(5);
  const numberOf = (text) => Number(text.replaceAll(",", ""));
  for (const [line, devices, count, unit, cells] of rows) {
    const fleet = { devices: numberOf(devices), intervalSeconds: count * (unit === "m" ? 60 : 1) };
    const dollars = columns.map((it) => Math.round(estimate({ ...fleet, ...it }).dollars));
    expect(cells.split("|").map(numberOf), line).toEqual(dollars);
  }
});
