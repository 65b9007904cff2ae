import type { Database } from "../../core/catalog/schema.ts";
import type { DataSource, StoredDevice } from "../../core/data-source.ts";
import type { Deletion } from "../../core/deletion.ts";
import { treeDevicePath } from "../../core/device.ts";
import { tagNames } from "../../core/device-rows.ts";
import { joinRanges, occupiedRows, withoutEmptyColumns } from "../../core/rows.ts";
import { filterRows, type Rows, type Tablet } from "../../core/tablet.ts";
import { loadRange } from "../../core/time.ts";
import { Deletions, type Erasure } from "./deletions.ts";
import { erasedBy } from "./erased-times.ts";
import { tableTablet } from "./table-tablets.ts";

/** The rows and cells that `erasure` would take. */
function takenBy(erasure: Erasure, { timestamps, columns: all, stamps }: Rows): Rows {
  const goes = erasedBy(erasure.rows, timestamps, undefined);
  const columns = all.map((column) => {
    const cells = erasedBy(erasure.cells(column.name), timestamps, undefined);
    const nulls = Uint8Array.from(goes, (whole, row) =>
      !column.nulls?.[row] && (whole || cells[row]) ? 0 : 1,
    );
    return { ...column, nulls };
  });
  const occupied = occupiedRows({ timestamps, columns });
  return withoutEmptyColumns(
    filterRows({ timestamps, columns, stamps }, (row) => goes[row] === 1 || occupied[row] === 1),
  );
}

function tabletOf(
  database: Database,
  device: StoredDevice,
  tags: string[] | null,
  rows: Rows,
): Tablet {
  const { id, aligned, attributes, stampedAttributes = [...attributes] } = device;
  if (!tags) return { model: "tree", device: treeDevicePath(id), aligned, ...rows };
  return tableTablet(database, [{ id, tags, rows }], [{ device: id, values: stampedAttributes }]);
}

/**
 * What is stored now where a past deletion applies. All of it was written after the deletion, so it
 * is exactly what a consumer loses by applying that deletion late.
 */
export async function* survivorsOf(
  deletion: Deletion,
  source: DataSource,
  database: Database,
): AsyncGenerator<Tablet> {
  const table = deletion.model === "table" ? deletion.table : null;
  const schema = database.tables.find(({ name }) => name === table);
  if (table !== null && !schema) return;
  const tags = schema ? tagNames(schema.columns) : null;
  const parts = deletion.model === "table" ? deletion.clauses : [deletion];
  const range = parts.map((part) => loadRange(part.range)).reduce(joinRanges);
  const deletions = new Deletions([{ index: 1, deletion, origin: [] }]);
  const accepts = (id: StoredDevice["id"]): boolean => deletions.erasureOf(id, tags, 0) !== null;
  for await (const device of source.devices({ table, range, accepts })) {
    const erasure = deletions.erasureOf(device.id, tags, 0);
    if (!erasure) continue;
    for await (const stretch of device.stretches({ fields: null, range, descending: false })) {
      const rows = takenBy(erasure, await stretch.read());
      if (rows.timestamps.length > 0) yield tabletOf(database, device, tags, rows);
    }
  }
}
