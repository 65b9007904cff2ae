import type { Principal } from "../../core/auth/grants.ts";
import { fail, quoted } from "../../core/errors.ts";
import { halveByField, halveChange, halvesOf, halveTablet } from "../../core/halves.ts";
import type { Origin } from "../../core/log-entry.ts";
import { withoutOwnOverwrites } from "../../core/replication/overwrites.ts";
import type { Stamp } from "../../core/stamp.ts";
import { decodeTablet, encodeTablet } from "../../formats/tablet/binary.ts";
import { bytesSource, readTablets, TsFileReader } from "../../formats/tsfile/index.ts";
import type { Payload } from "../../plugins/sinks/sink.ts";
import { framesOf, sizeOfFrames } from "../feed/item.ts";

/** An event before it has its place in the stream. */
export interface CapturedEvent {
  readonly payload: Payload;
  /** The sites and pipes that it has come through, not yet including this pipe. */
  readonly origin: Origin;
  /** Of a change from the catalog, its version there. */
  readonly version?: number;
  /** Set for a change only. */
  readonly stamp?: Stamp;
  /** A change that was made up to describe existing schema, and comes from no log. */
  readonly isExisting?: true;
  readonly isReturned?: true;
  /** As in a dead letter's details. */
  readonly movedFrom?: readonly string[];
}

export function streamOf(pipeId: string, regionId = "metadata"): string {
  return `${pipeId}_${regionId}`;
}

export function regionOfStream(stream: string): string | undefined {
  return /_(\d+-\d+)$/.exec(stream)?.[1];
}

/** About what a change takes, which is little beside an insert. */
const CHANGE_BYTES = 4096;

/** What a pipe with an empty `skipif` does instead of leaving data out. */
export function refuseUnreadable({ name }: Principal): never {
  fail(
    "PERMISSION_DENIED",
    `803: User ${quoted(name)} may not read all that the pipe selects. Grant it, or set "skipif".`,
  );
}

export function sizeOf({ payload }: CapturedEvent): number {
  if (payload.type === "insert") return sizeOfFrames(payload.frames);
  return payload.type === "file" ? payload.bytes.length : CHANGE_BYTES;
}

/** Smaller events that together say the same, in order; null when it does not come apart. */
export function partsOf(
  payload: Exclude<Payload, { type: "file" }>,
  by: "row" | "field",
): Payload[] | null {
  if (payload.type === "change") {
    return halveChange(payload.change)?.map((change) => ({ type: "change", change })) ?? null;
  }
  const given = payload.frames.map(decodeTablet);
  const tablets = given[0]?.stamps ? withoutOwnOverwrites(given) : given;
  const frames = tablets === given ? payload.frames : tablets.map(encodeTablet);
  if (by === "field") {
    const halves = halveByField(tablets);
    return halves?.map((half) => ({ type: "insert", frames: framesOf(half) })) ?? null;
  }
  const halves =
    frames.length > 1
      ? halvesOf(frames)
      : halveTablet(tablets[0])?.map((half) => [encodeTablet(half)]);
  return halves?.map((part) => ({ type: "insert", frames: part })) ?? null;
}

/** A file's points as inserts of bounded size. */
export async function* insertsOf({
  bytes,
  database,
}: Payload & { type: "file" }): AsyncGenerator<Payload> {
  for await (const tablet of readTablets(await TsFileReader.open(bytesSource(bytes)), {
    database,
  })) {
    yield { type: "insert", frames: framesOf([tablet]) };
  }
}
