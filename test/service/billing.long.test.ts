/** Counts, not timings. `npm run bench -- billing` prints the same over longer streams. */
import { expect, test } from "vitest";
import { BATCH_BOUNDS, billOf, pollCallsOf, withMeter } from "../../bench/support/billed.ts";
import { jsonTablets } from "../../bench/support/sensors.ts";

const BATCHES = 100;
const TIMEOUT_MS = 120_000;

const ofClass = ({ objects }, name) => objects.filter(({ className }) => className === name);

test.for([1, 1000])("a batch of %i rows stays within its bounds", { timeout: TIMEOUT_MS }, (rows) =>
  withMeter(1, async (meter) => {
    const source = jsonTablets(rows);
    await meter.stream(source, 1);
    const bill = billOf(await meter.stream(source, BATCHES), BATCHES);
    expect(bill.rowsWritten).toBeLessThanOrEqual(BATCH_BOUNDS.rowsWritten);
    expect(bill.objectRequests).toBeLessThanOrEqual(BATCH_BOUNDS.objectRequests);
    // The entry, its trimming, its key and its commit: fewer would be a fault in the counting.
    expect(bill.rowsWritten).toBeGreaterThanOrEqual(4);
    expect(bill.r2ClassA).toBeGreaterThan(0);
    expect(bill.r2ClassA).toBeLessThan(0.1);
  }),
);

test("a key costs a key-value row and an alarm, and then idle costs nothing", () =>
  withMeter(1, async (meter) => {
    const counters = await meter.stream(jsonTablets(1), 1);
    expect(ofClass(counters, "KeyShard")).toMatchObject([{ rowsWritten: 2 }]);
    expect(await meter.idleDay()).toEqual({ objects: [], r2: {} });
  }));

test(
  "over 16 regions, no object is on the path of every write or poll",
  { timeout: TIMEOUT_MS },
  () =>
    withMeter(16, async (meter) => {
      const [source, devices] = [jsonTablets(1), 64];
      await meter.stream(source, devices, devices);
      const counters = await meter.stream(source, devices, devices);
      expect(ofClass(counters, "Region").length).toBeGreaterThan(12);
      const callsOf = (name, method) =>
        ofClass(counters, name).map(({ calls }) => calls[method] ?? 0);
      for (const calls of [callsOf("Region", "append"), callsOf("KeyShard", "claim")]) {
        expect(calls.reduce((sum, count) => sum + count)).toBe(devices);
        expect(Math.max(...calls)).toBeLessThan(devices / 2);
      }
      for (const calls of [callsOf("CommitState", "poll"), callsOf("Region", "read")]) {
        expect(Math.max(...calls)).toBeLessThan(devices / 2);
      }
      // Asking every region would be 16 for each batch. Here it is one, and a share of the watches.
      expect(pollCallsOf(counters) / devices).toBeLessThan(4);
      for (const name of ["Catalog", "ConsumerGroup"]) {
        expect(billOf({ objects: ofClass(counters, name), r2: {} }).objectRequests).toBeLessThan(
          devices / 2,
        );
      }
    }),
);
