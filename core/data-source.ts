import type { Attribute, DeviceId } from "./device.ts";
import type { TagValues } from "./device-order.ts";
import type { DataType, Rows, Value } from "./tablet.ts";
import type { TimeRange } from "./time.ts";

/** Exact statistics of one field's non-null values over a stretch of time. */
export interface FieldSummary {
  readonly name: string;
  readonly type: DataType;
  readonly count: number;
  readonly range: TimeRange;
  /** Each is absent where TsFile keeps none for the type, or where a NaN makes it unreliable. */
  readonly first?: Value;
  readonly last?: Value;
  readonly min?: Value;
  readonly max?: Value;
  readonly sum?: number;
}

/** A stretch of one device's time. A device's stretches never overlap. */
export interface Stretch {
  /** Holds every row of the stretch. */
  readonly range: TimeRange;
  /**
   * Present when one chunk group or tablet alone covers the stretch, untouched by deletions and the
   * scan's range, so that a query may answer or skip from it and never call `read`. A field that
   * is not listed has no value here. `rowCount` is known for aligned devices.
   */
  readonly summary?: { readonly rowCount?: number; readonly fields: readonly FieldSummary[] };
  /**
   * The stretch's rows, of bounded size and perhaps none: times strictly ascending, overwrites,
   * deletions and TTL settled, FIELD columns only. A field with no value here may be left out.
   * A table's rows are all there, even those with no value in any requested field.
   */
  read(): Promise<Rows>;
  /** The same rows as smaller stretches with summaries of their own, in ascending time. */
  pages?(): Promise<readonly Stretch[]>;
}

export interface DeviceScan {
  /** The requested fields (all when null) within `range`, stretch by stretch. */
  stretches(request: {
    readonly fields: readonly string[] | null;
    readonly range: TimeRange;
    readonly descending: boolean;
  }): AsyncIterable<Stretch>;
}

export interface StoredDevice extends DeviceScan {
  readonly id: DeviceId;
  readonly aligned: boolean;
  /** A table device's ATTRIBUTE values. */
  readonly attributes: ReadonlyMap<string, string>;
  /** The same, from a source that gives stamps. */
  readonly stampedAttributes?: readonly Attribute[];
}

export interface DevicesRequest {
  /** Only this table's devices; null in the tree model. */
  readonly table: string | null;
  readonly accepts: (device: DeviceId) => boolean;
  readonly range: TimeRange;
  // The rest say what `accepts` would refuse, so that a source need not read it.
  /** None that is wanted comes before this. */
  readonly from?: DeviceId;
  /** All that are wanted are among these. */
  readonly among?: readonly DeviceId[];
  /** All that are wanted of a table have these. */
  readonly tags?: TagValues;
}

/** One consistent view of a region's files and unflushed log. */
export interface DataSource {
  /** The devices that may have rows in `range`, in `compareDevices` order. */
  devices(request: DevicesRequest): AsyncIterable<StoredDevice>;
}

/** What a query has read so far, as EXPLAIN ANALYZE shows it. */
export interface Reads {
  regions: number;
  files: number;
  /** Of files, whether from R2 or from memory. */
  fileBytes: number;
  logBytes: number;
}

/**
 * Opens data for one query, over all the regions that hold it. Stretches may be read in any order,
 * several at once, more than once, and after their scan has gone on or ended.
 */
export interface QueryReader {
  readonly reads: Readonly<Reads>;
  /** `devices`, unless it is null, `range` and `tags` are all that the query can ask the source for. */
  table(
    database: string,
    table: string,
    devices: readonly DeviceId[] | null,
    range: TimeRange,
    tags?: TagValues,
  ): Promise<DataSource>;
  /** Gives any of the devices at `paths`, in any order. One without data has no stretches. */
  tree(paths: readonly string[], range: TimeRange): Promise<(path: string) => DeviceScan>;
}
