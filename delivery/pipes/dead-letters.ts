import { type AuthChange, isAuthChange } from "../../core/auth/change.ts";
import { hasCommon } from "../../core/auth/checks.ts";
import type { Change } from "../../core/catalog/schema.ts";
import { assert } from "../../core/errors.ts";
import { mayHaveClock, type TabletFrame } from "../../core/log-entry.ts";
import type { IndexRange } from "../../core/reader.ts";
import { settingsOf } from "../../core/settings.ts";
import { ALL_TIME } from "../../core/time.ts";
import { encodeWrites, withStamps } from "../../formats/stamps/frames.ts";
import { joinFrames, readFrames } from "../../formats/tablet/binary.ts";
import { joinBytes } from "../../formats/text/pieces.ts";
import { Document } from "../../platform/documents.ts";
import {
  DeadLetters,
  type LetterDetails,
  type LetterName,
  type PageRequest,
  type ParkedPage,
  type RedriveOutcome,
} from "../dead-letters.ts";
import { selectFrames } from "../feed/item.ts";
import { readGrantsOf, scopeSince } from "../progress/read-grants.ts";
import type { CapturedEvent } from "./captured-event.ts";
import type { Host, ParkedEvent, TaskSpec } from "./contract.ts";
import { type Subject, subjectOf } from "./hold.ts";
import { narrowChange } from "./scope/capture.ts";

interface Details extends Omit<CapturedEvent, "payload">, LetterDetails {
  readonly change?: Change | AuthChange;
  /** How much of the content, after the frames, is their stamps. */
  readonly stampBytes?: number;
  readonly parking?: Parking;
}

export interface Parking {
  readonly reason: string;
  /** It was never sent, since it waits behind a parked change, and goes on by itself after that. */
  readonly held: boolean;
}

interface Hold {
  readonly key: number;
  readonly subject: Subject;
}

interface Readable {
  readonly change: Change | AuthChange | null;
  readonly frames: TabletFrame[];
  readonly isCut: boolean;
}

/** A receiver's reason for a refusal may quote what it refused. */
const REASON_WITHHELD =
  "The reason is withheld, since the pipe's user may no longer read all of it.";
const DAMAGED =
  "It was damaged in storage, and its data is lost. Discard it, and write that again.";

function reasonOf({ parking }: Details, readable: Readable | null): string {
  if (!readable) return DAMAGED;
  return readable.isCut ? REASON_WITHHELD : (parking?.reason ?? "");
}

/** A pipe's events as dead letters. A parked change holds back all later events that it concerns. */
export class EventDeadLetters extends DeadLetters<Details> {
  /** The changes that were parked and are not delivered yet. */
  readonly #holds: Document<readonly Hold[]>;
  readonly #spec: () => TaskSpec;
  readonly #pageItems: number;

  constructor({ ctx, env }: Host, spec: () => TaskSpec) {
    super(ctx, () => ({ origin: [] }));
    this.#spec = spec;
    this.#holds = new Document<readonly Hold[]>(ctx.storage, "holds", []);
    this.#pageItems = settingsOf(env).tuning.pageItems;
  }

  /** What is held back for an event under `key`, or for a new one: a change holds what came after it. */
  subjectsBefore(key = Number.POSITIVE_INFINITY): Subject[] {
    return this.#holds.value.flatMap((hold) => (hold.key < key ? hold.subject : []));
  }

  putEvent(
    key: number,
    { payload, ...about }: CapturedEvent,
    range: IndexRange,
    parking?: Parking,
    partOf?: number,
  ): void {
    assert(payload.type !== "file", "a file is stored as the inserts that it holds");
    const change = payload.type === "change" ? payload.change : undefined;
    const frames = payload.type === "insert" ? payload.frames : [];
    const stamps = encodeWrites(frames);
    const clearance = readGrantsOf(this.#spec().principal);
    const details = { ...about, change, stampBytes: stamps.length, parking, clearance, partOf };
    const content = joinBytes([...frames.map(({ bytes }) => bytes), stamps]);
    this.put({ key, parkedAt: parking ? Date.now() : null, range, details }, content);
    if (change && parking && !this.#isHold(key)) {
      this.#holds.set([...this.#holds.value, { key, subject: subjectOf(change) }]);
    }
  }

  /**
   * Null when it is gone or damaged. `isCut` when it has something that the pipe's user may no longer
   * read, which is left out.
   */
  eventAt(key: number): { event: CapturedEvent; isCut: boolean } | null {
    const details = this.find(key)?.details;
    const readable = details && this.#readable(key, details);
    if (!readable) return null;
    const { origin, version, stamp, isExisting, isReturned, movedFrom } = details;
    const { change } = readable;
    const payload = change
      ? ({ type: "change", change } as const)
      : ({ type: "insert", frames: readable.frames } as const);
    return {
      event: { payload, origin, version, stamp, isExisting, isReturned, movedFrom },
      isCut: readable.isCut,
    };
  }

  /** Whether the letter is from the log, and has nothing of the write whose stamp has this clock. */
  lacksWrite(key: number, clock: number): boolean {
    const payload = this.find(key)?.range.first ? this.eventAt(key)?.event.payload : undefined;
    return payload?.type === "insert" && !payload.frames.some((it) => mayHaveClock(it, clock));
  }

  /** Lets all that was only waiting try again. What still has to wait is parked anew. */
  releaseHeld(): void {
    for (let after = 0; ; ) {
      const page = this.parked(after, this.#pageItems);
      if (page.length === 0) return;
      this.redrive(page.flatMap(({ key, details }) => (details.parking?.held ? key : [])));
      after = page[page.length - 1].key;
    }
  }

  /** Why the oldest event was parked, or the damage if one is damaged. */
  get reason(): string | null {
    if (this.firstDamaged) return DAMAGED;
    const [oldest] = this.parked(0, 1);
    return oldest ? reasonOf(oldest.details, this.#readable(oldest.key, oldest.details)) : null;
  }

  parkedEvents(request: PageRequest): ParkedPage<ParkedEvent> {
    return this.page(request, ({ key, parkedAt, range, details }) => {
      const readable = this.#readable(key, details);
      const change = readable?.change ?? null;
      const event = {
        key,
        parkedAt: parkedAt ?? 0,
        reason: reasonOf(details, readable),
        firstIndex: range.first > 0 ? range.first : null,
        lastIndex: range.first > 0 ? range.last : null,
        change: change && "verifier" in change ? { ...change, verifier: "" } : change,
        frames: joinFrames(readable?.frames ?? []),
      };
      return [event, event.frames.length];
    });
  }

  override outcomes(names: readonly LetterName[]): RedriveOutcome[] {
    return super.outcomes(names, ({ key, details }) =>
      reasonOf(details, this.#readable(key, details)),
    );
  }

  #readable(key: number, { change, clearance, stampBytes = 0 }: Details): Readable | null {
    const bytes = this.bytes(key);
    if (!bytes) return null;
    const { pipe, principal } = this.#spec();
    const scope = scopeSince(clearance, principal);
    if (change) {
      let left: Readable["change"] = change;
      if (isAuthChange(change)) left = hasCommon(principal, "SECURITY") ? change : null;
      else if (scope) left = narrowChange(pipe.config, change, scope);
      return { change: left, frames: [], isCut: JSON.stringify(left) !== JSON.stringify(change) };
    }
    const end = bytes.length - stampBytes;
    const all = withStamps(readFrames(bytes.subarray(0, end)), bytes.subarray(end));
    const frames = scope ? selectFrames(all, scope, ALL_TIME) : all;
    return { change: null, frames, isCut: all.some((frame, at) => frame !== frames[at]) };
  }

  override remove(key: number): void {
    super.remove(key);
    if (!this.#isHold(key)) return;
    this.#holds.set(this.#holds.value.filter((hold) => hold.key !== key));
    this.releaseHeld();
  }

  #isHold(key: number): boolean {
    return this.#holds.value.some((hold) => hold.key === key);
  }
}
