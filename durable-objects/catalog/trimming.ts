/**
 * Keeps the metadata log from growing with the number of statements. An entry goes once a later one
 * supersedes it (`subjects.ts`), and every region and pipe has passed both. What is left can be
 * replayed from any place. So a region, a task or a receiver that was put back needs no other way to
 * catch up, and the removals that are left beat all that the others did.
 *
 * A round is a notice, recorded whenever the log has grown by `trimChanges` entries, and when the
 * pipe that held up the last round moves on. So an idle catalog has none. A round:
 * 1. Notes the log's version, has every region fetch its barriers, and asks how far the pipes are.
 * 2. Files each entry up to there under its subject, and deletes those that it supersedes.
 *
 * Step 2 is one transaction with its progress. After a crash the notice is still recorded.
 */

import type { VersionedEntry } from "../../core/catalog/metadata-log.ts";
import { settingsOf } from "../../core/settings.ts";
import { compareStamps, OLDEST } from "../../core/stamp.ts";
import { registryOf } from "../../delivery/pipes/contract.ts";
import { Document } from "../../platform/documents.ts";
import type { CatalogParts } from "./parts.ts";
import { type Entry, subjectOf, supersedes } from "./subjects.ts";

interface Progress {
  /** Every entry up to this version is filed. */
  readonly through: number;
  /** The greatest stamp clock among them. */
  readonly clock: number;
  /** The pipe that kept the last round from getting near the log's end. */
  readonly heldBy: string | null;
}

/** Bounds how long one round keeps other calls waiting. */
const PAGES_PER_ROUND = 4;

export class Trimming {
  readonly #parts: CatalogParts;
  readonly #progress: Document<Progress>;
  readonly #batch: number;

  constructor(parts: CatalogParts) {
    this.#parts = parts;
    this.#progress = new Document<Progress>(parts.storage, "trimmed", {
      through: 0,
      clock: 0,
      heldBy: null,
    });
    this.#batch = settingsOf(parts.env).tuning.trimChanges;
  }

  /** Call it in the transaction that has appended to a log whose version was `before`. */
  noteGrowth(before: number): void {
    const { log, notices } = this.#parts;
    const isDue = Math.floor(log.version / this.#batch) > Math.floor(before / this.#batch);
    // Recording it again would put it off, and a stream of changes could do that for good.
    if (isDue && !notices.isTrimDue) notices.trim();
  }

  /** The pipe has passed `version`. One that is dropped has passed all. */
  async notePassed(pipeId: string, version = Number.POSITIVE_INFINITY): Promise<void> {
    const progress = this.#progress.value;
    if (pipeId !== progress.heldBy || version - progress.through < this.#batch) return;
    this.#progress.set({ ...progress, heldBy: null });
    this.#parts.notices.trim();
    await this.#parts.notices.arm();
  }

  /** Whether a change that comes from another site may be one that was here, and has been trimmed. */
  isSuperseded(entry: Entry): boolean {
    const { stamp = OLDEST } = entry;
    const subject = stamp[0] <= this.#progress.value.clock && subjectOf(entry);
    return (subject ? this.#parts.log.filedOver(subject) : []).some(
      (it) => compareStamps(it.stamp ?? OLDEST, stamp) > 0 && supersedes(it, entry),
    );
  }

  async runRound(): Promise<void> {
    const { storage, env, log, notices } = this.#parts;
    const { version: end } = log;
    await notices.runAll("sync");
    const pipes = await Promise.all(
      (["tree", "table"] as const).map((dialect) => registryOf(env, dialect).metadataProgress()),
    );
    const slowest = pipes
      .flat()
      .sort((a, b) => a.version - b.version)
      .at(0);
    const passed = Math.min(end, slowest?.version ?? end);
    storage.transactionSync(() => {
      let { through, clock } = this.#progress.value;
      for (let page = 0; page < PAGES_PER_ROUND && through < passed; page++) {
        for (const entry of log.after(through, Math.min(this.#batch, passed - through))) {
          this.#file(entry);
          through = entry.version;
          clock = Math.max(clock, entry.stamp?.[0] ?? 0);
        }
      }
      if (through < passed || log.version - end >= this.#batch) notices.trim();
      const heldBy = slowest && end - passed >= this.#batch ? slowest.pipeId : null;
      this.#progress.set({ through, clock, heldBy });
    });
  }

  #file(entry: VersionedEntry): void {
    const { log } = this.#parts;
    const subject = subjectOf(entry);
    if (!subject) return;
    const { change, version } = entry;
    if (change.kind === "drop-database" && change.model === "table")
      log.keepTablesBefore(change.database, version);
    for (const earlier of log.filedUnder(subject)) {
      if (supersedes(entry, earlier)) log.remove(earlier.version);
    }
    log.file(version, subject);
  }
}
