import { expect } from "vitest";
import { treeDeviceId } from "../../../core/device.ts";
import { regionOf } from "../../../core/region.ts";
import type { Json } from "../../support/client.ts";
import { eventually, type Service } from "../../support/service.ts";

const modelOf = (database: string) => (database.startsWith("root.") ? "tree" : "table");

export const DEVICES = Array.from({ length: 12 }, (_, at) => `d${at}`);

/** Where a tree device of a database that began with `first` regions is among `count`. */
export const homeOf = (path: string, first: number, count: number): number =>
  regionOf(treeDeviceId(path), { routingVersion: 2, earlierCounts: [first], regionCount: count });

export async function detailsOf(service: Service, database: string): Promise<Json> {
  const { columns, rows } = await service[modelOf(database)]("SHOW DATABASES DETAILS");
  const row = rows.find(([name]) => name === database);
  return Object.fromEntries(columns.map(({ name }, at) => [name, row?.[at]]));
}

export function alter(service: Service, database: string, count: number): Promise<unknown> {
  const sql = `ALTER DATABASE ${database} SET PROPERTIES DATA_REGION_GROUP_NUM=${count}`;
  return service[modelOf(database)](sql);
}

export async function grown(service: Service, database: string, count: number): Promise<void> {
  await eventually(async () => {
    expect(await detailsOf(service, database)).toMatchObject({
      DataRegionGroupNum: count,
      Growth: null,
    });
  });
}

export async function grow(service: Service, database: string, count: number): Promise<void> {
  await alter(service, database, count);
  await grown(service, database, count);
}

/** Runs `work` when all is copied and the switch has yet to come, and then lets the growth end. */
export async function amidGrowth(
  service: Service,
  database: string,
  count: number,
  work: () => Promise<unknown>,
): Promise<void> {
  await service.failRpc({
    className: "Catalog",
    method: "noteCopied",
    kind: "retryable",
    times: Infinity,
  });
  await alter(service, database, count);
  await eventually(async () => {
    expect((await detailsOf(service, database)).Growth).toMatch(/100%.*will be tried again/);
  });
  await work();
  await service.clearFaults();
  await service.advanceClock(60_000);
  await grown(service, database, count);
}
