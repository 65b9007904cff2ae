import type { Comparison, Section } from "../section.ts";
import { requestsOf } from "../support/billed.ts";
import { FLEET, type Transport, WRITES_PER_SECOND, withFleet } from "../support/fleet.ts";
import { billOfFleet, type FleetBill } from "../support/fleet-bill.ts";

const ROUNDS = 2;
const REGION_COUNTS = [1, 2, 4, 8];
const PIPE =
  "CREATE PIPE all_of_it WITH SOURCE ('history.enable'='false') WITH SINK ('sink'='do-nothing-sink')";

function count(transport: Transport, reader: "group" | "pipe" = "group"): Promise<FleetBill> {
  return withFleet(transport, async (fleet, headrace) => {
    const isGroup = reader === "group";
    if (!isGroup) await headrace.sql(PIPE);
    const run = await fleet.run(
      ROUNDS,
      isGroup ? await headrace.subscribe("fleet", "incremental") : null,
    );
    return billOfFleet(run, transport, { groups: Number(isGroup), pipes: Number(!isGroup) });
  });
}

function bounded(name: string, unit: string, value: number, bound: number): Comparison {
  return {
    name,
    unit,
    ours: { name: "Headrace", samples: [value] },
    against: { name: "the bound", samples: [bound] },
    target: { atMost: 1 },
  };
}

export const fleet: Section = {
  name: "fleet",
  summary: `${FLEET.devices} devices, ${WRITES_PER_SECOND} single rows a second, one reader: rows and calls counted`,
  fullOnly: true,
  async run() {
    const bills = {
      HTTP: await count("http"),
      "HTTP with an Idempotency-Key": await count("http-key"),
      "a write stream": await count("stream"),
      "MQTT over WebSocket": await count("mqtt"),
      "MQTT through a gateway": await count("mqtt-gateway"),
      "HTTP, read by a pipe": await count("http", "pipe"),
    };
    const month = (name: keyof typeof bills, bound: number): Comparison =>
      bounded(`a month over ${name}`, "dollars", bills[name].countedDollars, bound);
    const rows = Object.entries(bills).map(([name, bill]) => [name, { ...bill }]);
    return [
      bounded("rows written for each HTTP write", "rows", bills.HTTP.rowsEach, 0.3),
      bounded("object calls for each HTTP write", "calls", bills.HTTP.callsEach, 1.3),
      month("HTTP", 1200),
      month("a write stream", 150),
      month("MQTT over WebSocket", 150),
      month("MQTT through a gateway", 150),
      { name: "for each write; and list prices for a month", rows: Object.fromEntries(rows) },
    ];
  },
};

export const fleetGrowth: Section = {
  name: "fleet-growth",
  summary: "the busiest object's load under that fleet over HTTP, as its database grows",
  fullOnly: true,
  run: () =>
    withFleet("http", async (devices, headrace) => {
      const subscription = await headrace.subscribe("fleet", "incremental");
      const rows: Record<string, Record<string, number>> = {};
      for (const regions of REGION_COUNTS) {
        if (regions > 1) await devices.grow(regions);
        const { objects } = (await devices.run(1, subscription)).counters;
        const most = (of: (object: (typeof objects)[number]) => number): number =>
          Math.max(...objects.map(of)) / FLEET.intervalSeconds;
        rows[`${regions} regions`] = {
          "calls/s": most(requestsOf),
          "kB/s": most(({ bytes }) => bytes / 1000),
          "rows/s": most(({ rowsWritten }) => rowsWritten),
        };
      }
      return [{ name: "the most that any object took", rows }];
    }),
};
