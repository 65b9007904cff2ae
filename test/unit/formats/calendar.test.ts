import fc from "fast-check";
import { expect, test } from "vitest";
import { formatDate, formatInstant, parseDate, parseInstant } from "../../../core/calendar.ts";
import { refusal, SEEDED } from "./support.ts";

test.for([
  ["2026-01-02", "UTC", "2026-01-02T00:00:00Z"],
  ["2026/1/2 3:04", "UTC", "2026-01-02T03:04:00Z"],
  ["2026.01.02T03:04:05.6", "+08:00", "2026-01-01T19:04:05.600Z"],
  ["2026-01-02T03:04:05.006999-0130", "Asia/Tokyo", "2026-01-02T04:34:05.006Z"],
  ["0050-02-28T23:59:59Z", "UTC", "0050-02-28T23:59:59Z"],
  ["2026-07-01 12:00:00", "America/St_Johns", "2026-07-01T14:30:00Z"],
  ["2026-03-29 02:30:00", "Europe/Oslo", "2026-03-29T01:30:00Z"],
  ["2026-03-29 03:30:00", "Europe/Oslo", "2026-03-29T01:30:00Z"],
  ["2026-10-25 02:30:00", "Europe/Oslo", "2026-10-25T00:30:00Z"],
])("%s in %s is %s", ([text, zone, iso]) => {
  expect(parseInstant(text, "ms", zone)).toBe(BigInt(Date.parse(iso)));
});

test.for([
  "2026-02-29",
  "1900-02-29",
  "2026-09-31",
  "2026-13-01",
  "2026-01/02",
  "2026-01-02T24:00:00",
  "2026-01-02T00:00:60",
  "2026-01-02T00:00:00+19:00",
  "2026-01-02T00:00:00.0123456789",
  "9999-01-01",
  "12",
  "",
])("%j is no instant in nanoseconds", (text) => {
  expect(parseInstant(text, "ns")).toBeNull();
});

test("an unknown zone is refused by name", () => {
  expect(refusal(() => parseInstant("2026-01-02", "ms", "Mars/Base")).message).toContain(
    "Mars/Base",
  );
});

test("every nanosecond is written and read back", () => {
  expect(formatInstant(-1n, "ns")).toBe("1969-12-31T23:59:59.999999999Z");
  expect(formatInstant(2n ** 62n, "ms")).toBe("4611686018427387904");
  const property = fc.property(fc.bigInt(-(2n ** 63n), 2n ** 63n - 1n), (time) => {
    expect(parseInstant(formatInstant(time, "ns"), "ns")).toBe(time);
  });
  fc.assert(property, SEEDED);
});

test("the days of 2024 are exactly those that parse", () => {
  const days = [];
  for (let date = 20240000; date < 20241400; date++) {
    if (parseDate(formatDate(date)) === date) days.push(formatDate(date));
  }
  const real = Array.from({ length: 366 }, (_, day) => new Date(Date.UTC(2024, 0, day + 1)));
  expect(days).toEqual(real.map((day) => day.toISOString().slice(0, 10)));
});
