import type { Origin } from "../../core/log-entry.ts";
import { loadRange, overlaps, type StoredRange } from "../../core/time.ts";
import type { FileKey, FileRecord, Tombstone } from "../../storage/files/manifest.ts";
import { inFlushOrder, inProgressOrder } from "../../storage/files/manifest.ts";
import type { AttributeStep } from "../feed/attribute-history.ts";

/** What is yet to be planned: the files after `seen` others, or attributes from one of the tables on. */
export type Rest =
  | { readonly after: FileKey | null; readonly seen: number }
  | { readonly table: number; readonly from: string };

/** A pinned file by its id, a pending deletion by its log index, some of a table's attributes, or the rest. */
export type HistoryStep =
  | { readonly file: number }
  | { readonly deletion: number }
  | AttributeStep
  | { readonly rest: Rest };

export interface HistoryRules {
  readonly orderByFlushTime: boolean;
  readonly inserts: boolean;
  readonly deletions: boolean;
}

/** What a history was begun with, by which its later pages are planned whatever is altered meanwhile. */
export interface PlanChoice {
  readonly rules: HistoryRules;
  readonly range: StoredRange;
  readonly forwards: boolean;
  readonly keepsStamps?: boolean;
  readonly sendsDeletions: boolean;
  readonly resending?: Resending;
  /** Those whose attributes follow the files. */
  readonly tables: readonly string[];
}

interface Steps {
  readonly steps: readonly HistoryStep[];
  /** The files that are sent only because their receiver wrote them. */
  readonly returned?: readonly number[];
}

/** The stored list of what a lane's history sends first, in order. */
export interface HistoryPlan extends Steps {
  /** The order may put a winning value first, so the values that it overwrote must be left out. */
  readonly skipsOverwritten: boolean;
  /** Absent in a plan of release 0.1.0, which has all its steps. */
  readonly choice?: PlanChoice;
}

export interface PlanPage extends Steps {
  /** The number of its first step. */
  readonly first: number;
  /** The steps up to its end, and one for each file that has yet to be looked at. */
  readonly stepCount: number;
}

/** The part of a region's history that a receiver has lost. */
export interface Resending {
  /** Files with anything after this log index. Null for none. */
  readonly after: number | null;
  /** And those that were written under these deployment ids. */
  readonly returning: readonly string[];
  /** But of those, only files with anything after this log index. */
  readonly returnedThrough?: number;
}

/**
 * Flush order sends winning values last. A deletion has only a progress index, though, so history
 * that carries deletions goes by that instead.
 */
export function orderOf({ rules, resending }: PlanChoice): "flush" | "progress" {
  return (rules.orderByFlushTime || resending) && !rules.deletions ? "flush" : "progress";
}

export function skipsOverwritten(choice: PlanChoice): boolean {
  const { rules, resending } = choice;
  return orderOf(choice) === "progress" && (rules.orderByFlushTime || resending !== undefined);
}

/** The files between two keys of `orderOf`, null for no bound, and all flushed deletions to be sent. */
export interface PlannedFiles {
  readonly files: readonly FileRecord[];
  readonly tombstones: readonly Tombstone[];
  readonly after: FileKey | null;
  readonly next: FileKey | null;
}

/** A resending has no deletions: they come from the catalog, and the files have them applied. */
export function planFiles(
  page: PlannedFiles,
  choice: PlanChoice,
  takesOrigin: (origin: Origin) => boolean,
): Steps {
  const { rules, resending } = choice;
  const range = loadRange(choice.range);
  const isReturned = ({ origin, progressIndex }: FileRecord): boolean =>
    resending !== undefined &&
    progressIndex > (resending.returnedThrough ?? -1) &&
    !takesOrigin(origin) &&
    resending.returning.includes(origin[0].deployment);
  const isOwed = ({ origin, progressIndex }: FileRecord): boolean =>
    takesOrigin(origin) && (!resending || progressIndex > (resending.after ?? Infinity));
  const files = page.files.filter(
    (file) =>
      rules.inserts && (isOwed(file) || isReturned(file)) && overlaps(range, loadRange(file.range)),
  );
  const returned = resending && files.filter(isReturned).map(({ id }) => id);
  if (orderOf(choice) === "flush")
    return { steps: inFlushOrder(files).map(({ id }) => ({ file: id })), returned };
  const [low, high] = [Number(page.after?.[0] ?? -1), Number(page.next?.[0] ?? Infinity)];
  const deletions = page.tombstones
    .filter(({ origin }) => rules.deletions && !resending && takesOrigin(origin))
    // One that left newer cells goes first, since it would take them at a receiver without stamps.
    .map(({ index, contested }) => ({ index: contested ? 0 : index, step: { deletion: index } }));
  // A file whose last entry is a deletion has that applied already, and so may come after it.
  const placed = [
    ...deletions.filter(({ index }) => low < index && index <= high),
    ...inProgressOrder(files).map(({ id, progressIndex }) => ({
      index: progressIndex,
      step: { file: id },
    })),
  ];
  return { steps: placed.toSorted((a, b) => a.index - b.index).map(({ step }) => step), returned };
}
