import { databaseOfPath } from "../../core/catalog/lookup.ts";
import type { DeviceSchema } from "../../core/catalog/schema.ts";
import { treeDeviceId } from "../../core/device.ts";
import { fail, quoted } from "../../core/errors.ts";
import type { Origin } from "../../core/log/entry.ts";
import { splitPath } from "../../core/path.ts";
import { regionOf, regionRef } from "../../core/region.ts";
import type { Env } from "../../durable-objects/common/env.ts";
import { catalogOf, regionAt } from "../../durable-objects/common/stubs.ts";

const ROUNDS_MAX = 8;

/**
 * Creates a device's series, and its database if need be. With "ensure", those that exist are left
 * as they are. Gives how the device really is where that differs, and then creates nothing.
 */
export async function createSeries(
  env: Env,
  device: DeviceSchema,
  mode: "create" | "ensure",
  origin: Origin = [],
): Promise<DeviceSchema | null> {
  const catalog = catalogOf(env);
  for (let round = 0; round < ROUNDS_MAX; round++) {
    const database = databaseOfPath(
      await catalog.databases([{ model: "tree", name: device.device }]),
      device.device,
    );
    if (!database) {
      const name = splitPath(device.device).slice(0, 2).join(".");
      const change = {
        kind: "create-database",
        model: "tree",
        database: name,
        options: {},
      } as const;
      await catalog.change([change], { origin, tolerate: ["DATABASE_EXISTS"] });
      continue;
    }
    const region = regionRef(database, regionOf(treeDeviceId(device.device), database));
    const { version: catalogVersion, barrierVersion } = database;
    const request = { region, catalogVersion, barrierVersion, origin, devices: [device], mode };
    const result = await regionAt(env, region).settle(request);
    if (result.status !== "stale") return result.status === "conflict" ? result.devices[0] : null;
  }
  fail("UNAVAILABLE", `The database of ${quoted(device.device)} kept changing. Try again.`);
}
