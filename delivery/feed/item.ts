import type { Principal } from "../../core/auth/grants.ts";
import type { Change } from "../../core/catalog/schema.ts";
import { READ_BYTES_MAX } from "../../core/limits.ts";
import type { Origin, TabletFrame } from "../../core/log-entry.ts";
import { filterTablet, judgeHeader } from "../../core/pattern/filter.ts";
import type { Reader } from "../../core/reader.ts";
import type { Scope } from "../../core/selection.ts";
import type { Stamp } from "../../core/stamp.ts";
import type { Tablet } from "../../core/tablet.ts";
import type { StoredRange, TimeRange } from "../../core/time.ts";
import { decodeTablet, encodeTablet, splitToFrames } from "../../formats/tablet/binary.ts";
import type { TaskPlace } from "../../rpc/readers.ts";
import type { Beginning } from "../../rpc/region.ts";
import type { FileRecord } from "../../storage/files/manifest.ts";
import type { HistoryRules } from "../progress/history-plan.ts";
import { readGrantsOf } from "../progress/read-grants.ts";
import type { PointBounds, SeriesBounds } from "../progress/widening.ts";
import type { Span } from "../progress/window.ts";

/** What one reader takes from one region. Plain JSON. */
export interface FeedSpec extends TaskPlace {
  readonly reader: Reader;
  /** It is given only what this user may read. */
  readonly principal: Principal;
  /** What its discovery lists; null when it has none. */
  readonly names: readonly string[] | null;
  /** Whether a newly listed name brings its existing data. */
  readonly backfills: boolean;
  readonly beginning: Beginning;
  /** `inserts` governs the log too; `deletions` only history. */
  readonly rules: HistoryRules;
  /** History's own time range. The log's is the selection's. */
  readonly historyRange: StoredRange;
  /** Whether history comes as whole files rather than as tablets. A TsFile holds no ATTRIBUTE values. */
  readonly wholeFiles: boolean | "unless-attributes";
  /** Whether it takes what came through a pipe. */
  readonly forwards: boolean;
  /** Whether its receiver goes by stamps, so that history must come with them. */
  readonly keepsStamps?: boolean;
  /** Which entries besides inserts it is shown. */
  readonly changes: "none" | "deletions" | "all";
}

export type Content =
  /** Exactly what the lane selects, later frames winning. */
  | { readonly kind: "tablets"; readonly frames: readonly TabletFrame[] }
  /** A file of which the lane selects something. `Feed.exportFile` gives just that part. */
  | { readonly kind: "file"; readonly file: FileRecord }
  /**
   * Not narrowed, and with `changes: "all"` not filtered by origin either, since a pipe must line
   * up at every barrier. `scope` is what the lane selects at this point.
   */
  | {
      readonly kind: "change";
      readonly change: Change;
      readonly stamp: Stamp;
      readonly scope: Scope;
    };

export interface Item {
  readonly span: Span;
  readonly content: Content;
  readonly origin: Origin;
  /** The schema that it needs; of a barrier, its own version. */
  readonly catalogVersion: number;
  /** Epoch milliseconds at which its first entry was written; 0 for history. */
  readonly writtenAt: number;
  /** It is sent only because its receiver, which wrote it, may have lost it. */
  readonly isReturned?: true;
}

/** A span in which the lane selects nothing. It counts as done. */
export interface Rejected {
  readonly span: Span;
  readonly content: null;
}

/**
 * What has come through a pipe of the same id is left out, or it would go round for ever. Stamps
 * end that by themselves, and then such a pipe may as well be a clone's.
 */
export function takesOrigin(
  {
    forwards,
    keepsStamps,
    reader,
  }: Pick<FeedSpec, "forwards" | "keepsStamps"> & { reader: { id: string } },
  origin: Origin,
): boolean {
  return (
    origin.length === 0 ||
    (forwards && (keepsStamps || origin.every(({ pipe }) => pipe !== reader.id)))
  );
}

// A feed's spec in the terms of `delivery/progress/widening.ts`.

export function seriesBoundsOf(
  { reader, principal }: FeedSpec,
  names: SeriesBounds["names"] = null,
): SeriesBounds {
  const { selection } = reader;
  const clearance = readGrantsOf(principal).filter(({ model }) => model === selection.model);
  return { selection, clearance, names };
}

export function pointBoundsOf({ reader, historyRange, rules, forwards }: FeedSpec): PointBounds {
  return { range: reader.selection.range, historyRange, inserts: rules.inserts, forwards };
}

export function withPoints(spec: FeedSpec, points: PointBounds): FeedSpec {
  const { range, historyRange, inserts, forwards } = points;
  const reader = { ...spec.reader, selection: { ...spec.reader.selection, range } };
  return { ...spec, reader, historyRange, rules: { ...spec.rules, inserts }, forwards };
}

/** Whether what it comes to select brings its existing data. A group's snapshot stays as it began. */
export function backfillsGains({ beginning, reader }: FeedSpec): boolean {
  return beginning !== "now" && (reader.followsLog || reader.kind === "pipe");
}

/** Each frame fits one read. */
export function framesOf(tablets: readonly Tablet[]): TabletFrame[] {
  return tablets.flatMap((tablet) => splitToFrames(tablet, READ_BYTES_MAX));
}

export function sizeOfFrames(frames: readonly TabletFrame[]): number {
  return frames.reduce((sum, { bytes }) => sum + bytes.length, 0);
}

/** Decodes only a tablet of which some is selected and some is not. */
export function selectFrames(
  frames: readonly TabletFrame[],
  scope: Scope,
  range: TimeRange,
): TabletFrame[] {
  return frames.flatMap((frame) => {
    const match = judgeHeader(frame.header, scope, range);
    if (match !== "some") return match === "all" ? frame : [];
    const tablet = filterTablet(decodeTablet(frame), scope, range);
    return tablet ? encodeTablet(tablet) : [];
  });
}
