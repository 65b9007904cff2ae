import { retypeOf } from "../../core/catalog/change.ts";
import type { LogEntry, Origin } from "../../core/log-entry.ts";
import type { Scope } from "../../core/selection.ts";
import { loadRange } from "../../core/time.ts";
import {
  type Content,
  type FeedSpec,
  type Item,
  type Rejected,
  selectFrames,
  sizeOfFrames,
  takesOrigin,
} from "./item.ts";

/** How much log may go into one item. */
export interface BatchLimits {
  readonly entries: number;
  readonly bytes: number;
}

export function contentOf(spec: FeedSpec, entry: LogEntry, scope: Scope): Content | null {
  const isTaken = takesOrigin(spec, entry.origin);
  if (entry.kind !== "insert") {
    const isShown =
      spec.changes === "deletions" ? entry.kind === "delete" && isTaken : spec.changes === "all";
    return isShown ? { kind: "change", change: entry.change, stamp: entry.stamp, scope } : null;
  }
  if (!isTaken || !spec.rules.inserts) return null;
  const frames = selectFrames(entry.frames, scope, loadRange(spec.reader.selection.range));
  return frames.length > 0 ? { kind: "tablets", frames } : null;
}

function isSameOrigin(a: Origin, b: Origin): boolean {
  return a === b || JSON.stringify(a) === JSON.stringify(b);
}

/**
 * The next span of a lane, from the entries at hand, of which `first` must be one: a run of
 * rejected entries, one change, or inserts of one origin.
 */
export function cutLog(
  lane: number,
  first: LogEntry,
  entryAt: (index: number) => LogEntry | undefined,
  contentAt: (entry: LogEntry) => Content | null,
  batchLimits: BatchLimits,
): Item | Rejected {
  const spanTo = ({ index, writtenAt }: LogEntry): Item["span"] => ({
    kind: "log",
    lane,
    first: first.index,
    last: index,
    writtenAt,
  });
  // A damaged entry ends the span quietly, and raises its error once it is itself the first.
  const after = (index: number): LogEntry | undefined => {
    try {
      return entryAt(index + 1);
    } catch {
      return undefined;
    }
  };
  const content = contentAt(first);
  let last = first;
  if (!content) {
    for (let entry = after(last.index); entry && !contentAt(entry); entry = after(last.index))
      last = entry;
    return { span: spanTo(last), content };
  }
  const { origin, writtenAt } = first;
  let { catalogVersion } = first;
  if (content.kind !== "tablets")
    return { span: spanTo(last), content, origin, catalogVersion, writtenAt };
  const frames = [...content.frames];
  let bytes = sizeOfFrames(frames);
  for (
    let index = first.index;
    index - first.index + 1 < batchLimits.entries && bytes < batchLimits.bytes;
    index++
  ) {
    const entry = after(index);
    // Beyond a barrier or an ALTER a series may have another type, and one file cannot hold both.
    if (!entry || entry.kind === "barrier") break;
    if (entry.kind === "schema" && retypeOf(entry.change)) break;
    const more = contentAt(entry);
    if (!more) continue;
    if (more.kind !== "tablets" || !isSameOrigin(origin, entry.origin)) break;
    for (const frame of more.frames) {
      frames.push(frame);
      bytes += frame.bytes.length;
    }
    last = entry;
    catalogVersion = Math.max(catalogVersion, entry.catalogVersion);
  }
  return {
    span: spanTo(last),
    content: { kind: "tablets", frames },
    origin,
    catalogVersion,
    writtenAt,
  };
}
