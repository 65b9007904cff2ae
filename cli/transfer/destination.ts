import { type Headrace, HeadraceError } from "../../clients/typescript/index.ts";
import type { Category, DataType } from "../../core/tablet.ts";
import type { Precision } from "../../core/time.ts";
import type { Destination, StoredColumn } from "../../formats/csv/options.ts";

const LOOKUPS_AT_ONCE = 16;

/** The service's schema, for a CSV reader that runs here. */
export function remoteDestination(client: Headrace, precision: Precision): Destination {
  const identifier = (name: string): string => `"${name.replaceAll('"', '""')}"`;
  const seriesOf = async (device: string): Promise<Map<string, StoredColumn>> => {
    const { columns, rows } = await client.sql(`SHOW TIMESERIES ${device}.*`);
    const typeAt = columns.findIndex(({ name }) => name === "DataType");
    return new Map(
      rows.map((row) => [
        String(row[0]).slice(device.length + 1),
        { type: row[typeAt] as DataType, category: "FIELD" },
      ]),
    );
  };
  return {
    precision,
    async table(database, table) {
      try {
        const sql = `DESC ${identifier(database)}.${identifier(table)}`;
        const { rows } = await client.sql(sql, { dialect: "table" });
        return new Map(
          rows
            .filter(([, , category]) => category !== "TIME")
            .map(([name, type, category]) => [
              String(name),
              { type: type as DataType, category: category as Category },
            ]),
        );
      } catch (error) {
        const code = error instanceof HeadraceError && error.code;
        if (code === "DATABASE_NOT_FOUND" || code === "TABLE_NOT_FOUND") return undefined;
        throw error;
      }
    },
    async devices(devices) {
      const found = new Map<string, Map<string, StoredColumn>>();
      const queue = devices.values();
      const lookUp = async (): Promise<void> => {
        for (const device of queue) {
          const series = await seriesOf(device);
          if (series.size > 0) found.set(device, series);
        }
      };
      await Promise.all(Array.from({ length: LOOKUPS_AT_ONCE }, lookUp));
      return found;
    },
  };
}
