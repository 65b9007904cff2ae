import type { Deletion } from "../../core/deletion.ts";
import { mayHaveClock, type TabletFrame } from "../../core/log-entry.ts";
import type { Message } from "../../core/message.ts";
import { toOpaque } from "../../core/opaque.ts";
import { narrowDeletion } from "../../core/pattern/filter.ts";
import { fileName } from "../../storage/files/manifest.ts";
import type { FeedSpec, Item } from "../feed/item.ts";
import { versionOfWrite } from "../progress/window.ts";
import type { CommitSpec, FileSource } from "./contract.ts";
import { writesIn } from "./shared-entries.ts";

/** What is said about a message's content, as opposed to one delivery of it. Plain JSON. */
export interface MessageHeader {
  readonly firstIndex: number | null;
  readonly lastIndex: number | null;
  readonly version: string;
  readonly delete?: Deletion;
  readonly fileName?: string;
}

/** A message's content. */
export interface MessageBody {
  readonly label: MessageHeader;
  readonly frames: readonly TabletFrame[];
  readonly source?: FileSource;
  /** The clocks of its writes, if it is an entry that several share. */
  readonly writes?: readonly number[];
}

/** One of the writes in `body`. Null when it has nothing of that. */
export function partOfBody({ label, frames }: MessageBody, clock: number): MessageBody | null {
  const own = frames.filter((frame) => mayHaveClock(frame, clock));
  return own.length > 0
    ? { label: { ...label, version: versionOfWrite(label.version, clock) }, frames: own }
    : null;
}

/** Null for a deletion that concerns nothing in the topic. */
export function bodyOf(spec: FeedSpec, item: Item, version: string): MessageBody | null {
  const { span, content } = item;
  const { first: firstIndex = null, last: lastIndex = null } = span.kind === "log" ? span : {};
  const label = { firstIndex, lastIndex, version };
  if (content.kind === "change") {
    const { change, scope } = content;
    const deletion =
      change.kind === "delete" && narrowDeletion(change.deletion, spec.reader.selection, scope);
    return deletion ? { label: { ...label, delete: deletion }, frames: [] } : null;
  }
  if (content.kind === "file") {
    const source = { file: content.file.id, lane: span.lane };
    return { label: { ...label, fileName: fileName(content.file) }, frames: [], source };
  }
  if (!spec.wholeFiles || span.kind !== "log")
    return { label, frames: content.frames, writes: writesIn(item) };
  // New data does not wait for a flush: its file is made from the log when it is fetched.
  const name = madeFileName(item.writtenAt, span.last);
  return { label: { ...label, fileName: name }, frames: [], source: { span } };
}

/** For a file that a subscription makes by itself, in the form of IoTDB's names. */
export function madeFileName(time: number, number: number): string {
  return `${time}-${number}-0-0.tsfile`;
}

/** RPC copies a typed array's whole buffer, so a small slice is copied out first. */
function ownBytes({ bytes }: TabletFrame): Uint8Array {
  return bytes.length * 2 < bytes.buffer.byteLength ? bytes.slice() : bytes;
}

export function messageOf(
  spec: CommitSpec,
  body: MessageBody,
  id: string,
  attempt: number,
): Message {
  const { reader, region } = spec;
  const { fileName: name, ...label } = body.label;
  const message = { ...label, id, region: region.id, attempt, frames: body.frames.map(ownBytes) };
  if (name === undefined) return message;
  const subscription = `/v1/groups/${encodeURIComponent(reader.group)}/subscriptions/${encodeURIComponent(reader.topic)}`;
  const url = `${subscription}/files/${region.id}/${toOpaque(body.source)}/${name}`;
  return { ...message, file: { name, url } };
}

export function sizeOf({ frames }: Pick<Message, "frames">): number {
  return frames.reduce((sum, frame) => sum + frame.length, 0);
}
