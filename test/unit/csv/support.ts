import { cellAt } from "../../../core/tablet.ts";
import { readCsv } from "../../../formats/csv/read.ts";

export const TABLE = { database: "farm", table: "pumps" };
export const DEVICE = { device: "root.farm.p1" };

async function* inPieces(bytes, size) {
  for (let at = 0; at < bytes.length; at += size) yield bytes.subarray(at, at + size);
}

/** `stored` gives the types of the table's columns, or of every device's series. */
export async function read(
  file,
  options,
  { stored = null, pieceBytes = 1 << 16, precision = "ms" } = {},
) {
  const columns =
    stored &&
    new Map(
      Object.entries(stored).map(([name, declared]) => {
        const [type, category = "FIELD"] = String(declared).split(" ");
        return [name, { type, category }];
      }),
    );
  const destination = {
    precision,
    table: async () => columns ?? undefined,
    devices: async (devices) => new Map(columns ? devices.map((it) => [it, columns]) : []),
  };
  const batches = [];
  for await (const batch of readCsv(
    inPieces(Buffer.from(file), pieceBytes),
    options,
    destination,
  )) {
    batches.push(batch);
  }
  const tablets = batches.flatMap((batch) => batch.tablets);
  const prefixOf = (tablet) =>
    tablet.model === "tree" && !options.device ? `${tablet.device}.` : "";
  const rows = tablets.flatMap((tablet) =>
    Array.from(tablet.timestamps, (time, row) => ({
      time,
      ...Object.fromEntries(
        tablet.columns
          .map((column) => [prefixOf(tablet) + column.name, cellAt(column, row)])
          .filter(([, cell]) => cell !== null),
      ),
    })),
  );
  const types = Object.fromEntries(
    tablets.flatMap((tablet) =>
      tablet.columns.map(({ name, type, category }) => [
        prefixOf(tablet) + name,
        category === "FIELD" ? type : `${type} ${category}`,
      ]),
    ),
  );
  return { batches, rows, types };
}
