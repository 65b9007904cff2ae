import { requireDatabase } from "../../core/catalog/lookup.ts";
import type { Database } from "../../core/catalog/schema.ts";
import type { DataSource, QueryReader } from "../../core/data-source.ts";
import { treeDevicePath } from "../../core/device.ts";
import type { Env } from "../../platform/env.ts";
import { DeviceWalk, nextDevice, takeDevice } from "../../storage/scan/device-walk.ts";
import { tableSources, treeSources } from "./sources.ts";

export function queryReader(
  env: Env,
  databases: readonly Database[],
  replica?: string,
): QueryReader {
  return {
    reads: { regions: 0, files: 0, fileBytes: 0, logBytes: 0 },
    async table(name, _, devices) {
      const sources: DataSource[] = [];
      const database = requireDatabase(databases, "table", name);
      for await (const source of tableSources(env, database, devices, replica))
        sources.push(source);
      return {
        async *devices(request) {
          const walks = sources.map(
            (it) => new DeviceWalk(it.devices(request)[Symbol.asyncIterator]()),
          );
          for (let id = await nextDevice(walks); id; id = await nextDevice(walks)) {
            yield* await takeDevice(walks, id);
          }
        },
      };
    },
    async tree(devices) {
      const sources: DataSource[] = [];
      for await (const source of treeSources(env, databases, { devices, together: true }, replica))
        sources.push(source);
      return (path) => ({
        async *stretches(request) {
          for (const source of sources) {
            for await (const device of source.devices({
              table: null,
              accepts: (id) => treeDevicePath(id) === path,
              range: request.range,
            })) {
              yield* device.stretches(request);
            }
          }
        },
      });
    },
  };
}
