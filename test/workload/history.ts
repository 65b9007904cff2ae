/** What a run did and saw, as plain data. The workload fills it in, and the checker judges it. */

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

/** The cells of the series that start with `prefix`, from one time to another. */
export interface Cells {
  prefix: string;
  from: number;
  to: number;
}

/** An acknowledged DELETE or DROP. Only a DELETE is promised to subscriptions. */
export interface Removal extends Cells {
  kind: "deletion" | "drop";
}

/** All that a query found of the series that start with `prefix`. */
export interface Store {
  name: string;
  /** The only ones that it may hold. */
  models: readonly Model[];
  prefix: string;
  points: Point[];
}

/** A query by the one writer of its series, between two of its changes. */
export interface Read extends Store {
  kind: "read";
}

/** Log entries of one region, both ends included. */
export interface Span {
  region: string;
  first: number;
  last: number;
  /** Tells apart the messages of writes that share an entry. */
  version?: string;
}

export interface Delivery {
  /** Null for existing data, and where the receiver is not told. */
  span: Span | null;
  points: Point[];
  /** Of the cells that came from `region` alone. */
  deleted?: Cells[];
  region?: string;
  /** Of a subscription's message. */
  version?: string;
}

export type ReaderEvent =
  | ({ kind: "delivered"; consumer?: string } & Delivery)
  /** Noted before the commit is sent, since it may take effect without a reply. */
  | { kind: "committing"; span: Span }
  /** Noted once the reply has accepted it, and before that consumer polls again. */
  | { kind: "committed"; consumer: string; span: Span }
  /** Noted once the reply has come, and by one observer, so that they are in order. */
  | { kind: "progress"; region: string; index: number }
  /** Progress while existing data was still to come, and the oldest index kept a moment later. */
  | { kind: "backfilling"; region: string; index: number; firstKept: number }
  /** Noted before it is sent, by that same observer. */
  | { kind: "seeking" };

/** The points of the writes numbered `first` to `last`, in the series that start with `prefix`. */
export interface Claim {
  prefix: string;
  first: number;
  last: number;
}

/** One life of a subscription or a pipe. */
export interface Reader {
  name: string;
  model: Model;
  /** Each of these must be delivered or parked, even if it was overwritten or removed later. */
  writes: Claim[];
  /** Those of these that stand in the end must be delivered, if need be by a redrive. */
  survivors: Claim[];
  /** None of these may come. */
  barred: Claim[];
  /** Whether its deliveries, applied in turn, must end in the survivors that it is owed. */
  ordered: boolean;
  /** Whether they must then also leave nothing that was deleted. */
  takesDeletions: boolean;
  events: ReaderEvent[];
  /** All that it has ever been seen to park. */
  parked: Delivery[];
}

export interface History {
  /** In the order of their answers. Each series has one writer, which waits for each answer. */
  changes: (Write | Removal | Read)[];
  readers: Reader[];
  /** At the end. The first is the source, whole. */
  stores: Store[];
  /** What was still unfinished or busy, well after the last fault. */
  unrest: string[];
  /** Replies that no fault excuses, such as a 400 for a valid write. */
  surprises: string[];
}
