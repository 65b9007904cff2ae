import { readScope } from "../../core/auth/checks.ts";
import type { Deletion } from "../../core/deletion.ts";
import { fail } from "../../core/errors.ts";
import { filterTablet, narrowDeletion, selectedWithin } from "../../core/pattern/filter.ts";
import type { RegionRef } from "../../core/region.ts";
import type { Tablet } from "../../core/tablet.ts";
import { ALL_TIME, loadRange } from "../../core/time.ts";
import { decodeTablet, joinFrames, readFrames } from "../../formats/tablet/binary.ts";
import { bytesSource, readTablets, TsFileReader } from "../../formats/tsfile/index.ts";
import { tabletsToTsFile } from "../../storage/scan/export.ts";
import type { CurrentData } from "../current-data.ts";
import { type DeadLetter, DeadLetters, type LetterDetails } from "../dead-letters.ts";
import { framesOf, selectFrames } from "../feed/item.ts";
import { scopeSince } from "../progress/read-grants.ts";
import type { CommitSpec } from "./contract.ts";
import type { DeliveryTag } from "./lease.ts";
import type { MessageBody, MessageHeader } from "./message-body.ts";

export interface StoredMessage extends LetterDetails {
  readonly label: MessageHeader;
  /** Its values are the source's, and later messages may be handled before it. */
  readonly mayBeOvertaken: boolean;
  /** As in its lease. */
  readonly clock?: number;
  /** The delivery with which it was parked, whose id it keeps. */
  readonly delivery: DeliveryTag & { readonly attempt: number };
}

/** Tablets as a subscription keeps them: a TsFile or frames. Null for none. */
export function packTablets(tablets: readonly Tablet[], asFile: boolean): Uint8Array | null {
  const filled = tablets.filter(({ timestamps }) => timestamps.length > 0);
  if (filled.length === 0) return null;
  if (asFile) return tabletsToTsFile(filled);
  return joinFrames(framesOf(filled));
}

/** What a late deletion would take from values written after it, as far as the topic has them. */
export async function* restorationsOf(
  current: CurrentData,
  { reader, principal }: CommitSpec,
  deletion: Deletion,
): AsyncGenerator<Tablet> {
  const scope = selectedWithin(reader.selection, readScope(principal));
  for await (const tablet of current.survivorsOf(deletion)) {
    const selected = filterTablet(tablet, scope, loadRange(reader.selection.range));
    if (selected) yield selected;
  }
}

/** A subscription's messages as dead letters. */
export class MessageDeadLetters extends DeadLetters<StoredMessage> {
  constructor(ctx: DurableObjectState) {
    super(ctx, (sequence) => ({
      label: { firstIndex: null, lastIndex: null, version: "" },
      mayBeOvertaken: false,
      delivery: { sequence, turn: 0, attempt: 0 },
    }));
  }

  /** A deletion may name more series than fit the row of its details, so those are kept as its content. */
  override put(record: DeadLetter<StoredMessage>, bytes: Uint8Array): void {
    const { details } = record;
    const deletion = details.label.delete;
    if (deletion?.model === "tree") {
      const label = { ...details.label, delete: { ...deletion, patterns: [] } };
      const patterns = new TextEncoder().encode(JSON.stringify(deletion.patterns));
      super.put({ ...record, details: { ...details, label } }, patterns);
    } else super.put(record, bytes);
  }

  /** Null when it is damaged, or the owner may no longer read any of it. */
  bodyOf({ key, details }: DeadLetter<StoredMessage>, spec: CommitSpec): MessageBody | null {
    const { clearance } = details;
    const bytes = this.bytes(key);
    if (!bytes) return null;
    const label = withPatterns(details.label, bytes);
    if (label.fileName !== undefined) return { label, frames: [], source: { kept: key } };
    const frames = label.delete ? [] : readFrames(bytes);
    const scope = scopeSince(clearance, spec.principal);
    if (!scope) return { label, frames };
    if (label.delete) {
      const deletion = narrowDeletion(label.delete, spec.reader.selection, scope);
      return deletion && { label: { ...label, delete: deletion }, frames };
    }
    const readable = selectFrames(frames, scope, ALL_TIME);
    return readable.length > 0 ? { label, frames: readable } : null;
  }

  async fileBytes(key: number, spec: CommitSpec, database: string): Promise<Uint8Array | null> {
    const details = this.find(key)?.details;
    if (!details?.label.fileName) return null;
    const bytes = this.bytes(key) ?? fail("DATA_DAMAGED", "This message's file is damaged.");
    const scope = scopeSince(details.clearance, spec.principal);
    if (!scope) return bytes;
    const tablets = await tabletsOfFile(bytes, database);
    return tabletsToTsFile(tablets.flatMap((it) => filterTablet(it, scope, ALL_TIME) ?? []));
  }

  /** Drops the cells that were overwritten or deleted since. Gives whether any are left. */
  async narrowToCurrent(
    current: CurrentData,
    record: DeadLetter<StoredMessage>,
    database: string,
    passOn: (region: RegionRef, bytes: Uint8Array) => Promise<boolean>,
  ): Promise<boolean> {
    const isKept = (): boolean => this.find(record.key) !== undefined;
    if (!isKept()) return false;
    const isFile = record.details.label.fileName !== undefined;
    const before = this.bytes(record.key);
    if (!before) return false;
    const tablets = isFile
      ? await tabletsOfFile(before, database)
      : readFrames(before).map(decodeTablet);
    const left = await current.narrow(tablets, async (region, moved) => {
      const bytes = packTablets(moved, isFile);
      return !bytes || passOn(region, bytes);
    });
    const bytes = packTablets(left, isFile);
    // A late commit may have taken it meanwhile.
    if (!bytes || !isKept()) return false;
    this.put(record, bytes);
    return true;
  }
}

function withPatterns(label: MessageHeader, content: Uint8Array): MessageHeader {
  if (label.delete?.model !== "tree" || label.delete.patterns.length > 0) return label;
  const patterns: string[] = JSON.parse(new TextDecoder().decode(content));
  return { ...label, delete: { ...label.delete, patterns } };
}

async function tabletsOfFile(bytes: Uint8Array, database: string): Promise<Tablet[]> {
  const tablets: Tablet[] = [];
  const file = await TsFileReader.open(bytesSource(bytes));
  for await (const tablet of readTablets(file, { database })) tablets.push(tablet);
  return tablets;
}
