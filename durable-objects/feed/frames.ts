import { READ_BYTES_MAX } from "../../core/limits.ts";
import type { TabletFrame } from "../../core/log/entry.ts";
import { filterTablet, judgeHeader } from "../../core/pattern/filter.ts";
import type { Scope } from "../../core/selection.ts";
import type { Tablet } from "../../core/tablet.ts";
import type { TimeRange } from "../../core/time.ts";
import { decodeTablet, encodeTablet, splitToFrames } from "../../formats/tablet/binary.ts";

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
    const verdict = judgeHeader(frame.header, scope, range);
    if (verdict !== "some") return verdict === "all" ? frame : [];
    const tablet = filterTablet(decodeTablet(frame), scope, range);
    return tablet ? encodeTablet(tablet) : [];
  });
}
