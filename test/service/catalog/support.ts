import { expect } from "vitest";
import { eventually, type Service } from "../../support/service.ts";

/** Lets what is left to alarms happen, so that it does not fall into a later count. */
export async function settle(service: Service): Promise<void> {
  await eventually(async () => {
    await service.resetCounters();
    await service.advanceClock(5000);
    await service.request("GET", "/ping");
    const { objects } = await service.counters();
    expect(objects.filter((it) => it.alarms + Object.keys(it.calls).length > 0)).toEqual([]);
  });
}

/** What all objects together do for `work`. A slow run meets alarms too, so it is the least of three. */
export async function costOf(service: Service, work: () => Promise<unknown>) {
  const least: Record<string, number> = {};
  for (let run = 0; run < 3; run++) {
    await settle(service);
    await work();
    const objects = (await service.counters()).objects.map((it) => ({
      ...it,
      calls: sum(Object.values(it.calls)),
    }));
    for (const meter of ["calls", "rowsWritten", "rowsRead", "bytes"])
      least[meter] = Math.min(least[meter] ?? Infinity, sum(objects.map((it) => it[meter])));
  }
  return least;
}

const sum = (counts: number[]) => counts.reduce((total, count) => total + count, 0);

/** The room is for the order of calls, which decides whether some are needed. */
export function expectNoMore(late: Record<string, number>, early: Record<string, number>): void {
  const grown = Object.keys(early).filter((meter) => late[meter] > 1.3 * early[meter] + 5);
  expect(grown, JSON.stringify({ early, late })).toEqual([]);
}
