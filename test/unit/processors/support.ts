import { cellAt, columnOf } from "../../../core/tablet.ts";
import { configureProcessor } from "../../../plugins/processors/index.ts";

export function setUp(attributes, dialect = "tree", precision = "ms") {
  return configureProcessor(attributes, { dialect, precision });
}

export function open(attributes, dialect = "tree", precision = "ms") {
  return setUp(attributes, dialect, precision).setup.open(null);
}

/** `columns` is like `{ s: ["DOUBLE", [1, null]], site: ["STRING", ["a", "b"], "TAG"] }`. */
export function rowsOf(times, columns) {
  return {
    timestamps: BigInt64Array.from(times, BigInt),
    columns: Object.entries(columns).map(([name, [type, cells, category = "FIELD"]]) =>
      columnOf({ name, type, category }, cells),
    ),
  };
}

export function treeTablet(times, columns, device = "root.farm.p1") {
  return { model: "tree", device, aligned: false, ...rowsOf(times, columns) };
}

export function tableTablet(times, columns, table = "pumps") {
  return { model: "table", database: "farm", table, ...rowsOf(times, columns) };
}

/** Every value of tree tablets, in the order sent. */
export function pointsOf(tablets) {
  return tablets.flatMap(({ device, timestamps, columns }) =>
    [...timestamps].flatMap((time, row) =>
      columns
        .map((column) => ({
          series: `${device}.${column.name}`,
          time,
          type: column.type,
          value: cellAt(column, row),
        }))
        .filter(({ value }) => value !== null),
    ),
  );
}

/** Each row as an object, without its nulls. */
export function recordsOf(tablets) {
  return tablets.flatMap(({ timestamps, columns }) =>
    [...timestamps].map((time, row) => ({
      time: Number(time),
      ...Object.fromEntries(
        columns.map((c) => [c.name, cellAt(c, row)]).filter(([, value]) => value !== null),
      ),
    })),
  );
}
