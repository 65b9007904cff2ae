/** What a run did and saw, as plain data. A driver fills it in, and the checker judges it. */

export type Model = "tree" | "table";

export interface Point {
  model: Model;
  /** A tree path, or `database.table.tag.column`. */
  series: string;
  time: number;
  /** The number of the write that it came from, so that no two writes can be confused. */
  value: number;
}

export interface Write {
  kind: "write";
  points: Point[];
  outcome: "acknowledged" | "refused" | "unknown";
}

/** An acknowledged DELETE or DROP, of the series that start with `prefix`. */
export interface Removal {
  kind: "removal";
  prefix: string;
  from: number;
  to: number;
}

/** Log entries of one region, both ends included. */
export interface Span {
  region: string;
  first: number;
  last: number;
}

export type ReaderEvent =
  /** `span` is null for existing data, and where the receiver is not told. */
  | { kind: "delivered"; span: Span | null; points: Point[] }
  /** Noted before the commit is sent, since it may take effect without a reply. */
  | { kind: "committing"; span: Span }
  /** Noted once the reply has come, and by one observer, so that they are in order. */
  | { kind: "progress"; region: string; index: number };

/** One life of a subscription or a pipe. */
export interface Reader {
  name: string;
  model: Model;
  /** One that starts late is owed only what survives, and one that was dropped, nothing. */
  owed: "every write" | "survivors" | "nothing";
  /** Whether the last value that it gets for a cell must be the latest. */
  ordered: boolean;
  events: ReaderEvent[];
  /** What it has parked at the end. */
  parked: { span: Span | null; points: Point[] }[];
}

/** All that a query finds in the end, of the series that start with `prefix`. */
export interface Store {
  name: string;
  prefix: string;
  points: Point[];
}

export interface History {
  /** In the order of their answers. Each series has one writer, which waits for each answer. */
  changes: (Write | Removal)[];
  readers: Reader[];
  /** The first is the source, whole. */
  stores: Store[];
  /** What was still unfinished or busy, well after the last fault. */
  unrest: string[];
  /** Replies that no fault excuses, such as a 400 for a valid write. */
  surprises: string[];
}
