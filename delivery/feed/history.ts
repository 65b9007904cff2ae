import type { Database } from "../../core/catalog/schema.ts";
import { tagNames } from "../../core/device-rows.ts";
import { assert, fail } from "../../core/errors.ts";
import { ENTRY_BYTES_MAX } from "../../core/limits.ts";
import type { Origin, TabletFrame } from "../../core/log-entry.ts";
import { scopeOf } from "../../core/pattern/scope.ts";
import type { Scope } from "../../core/selection.ts";
import { settingsOf } from "../../core/settings.ts";
import { isUnique, OLDEST } from "../../core/stamp.ts";
import { ALL_TIME, covers, loadRange, ticksOf } from "../../core/time.ts";
import { loadDocument, saveDocument } from "../../platform/documents.ts";
import type { Env } from "../../platform/env.ts";
import type { Files, PinnedFiles } from "../../rpc/region.ts";
import { regionAt } from "../../rpc/region.ts";
import { watchForDamage } from "../../rpc/region-data.ts";
import type { FileCursor, FileRecord } from "../../storage/files/manifest.ts";
import { filesThatOverride } from "../../storage/files/manifest.ts";
import { exportFile } from "../../storage/scan/export.ts";
import { type FilePart, readFilePart } from "../../storage/scan/file-part.ts";
import {
  type HistoryPlan,
  planHistory,
  planResending,
  type Resending,
} from "../progress/history-plan.ts";
import type { History, HistorySpan } from "../progress/window.ts";
import {
  type AttributeStep,
  attributeTablets,
  hasAttributes,
  planAttributes,
} from "./attribute-history.ts";
import {
  type FeedSpec,
  framesOf,
  type Item,
  type Rejected,
  selectFrames,
  takesOrigin,
} from "./item.ts";

/** Where a part of history begins and, when it is read again, where it ended. */
export interface Place {
  readonly lane: number;
  readonly step: number;
  readonly from: FileCursor | null;
  readonly to?: FileCursor | null;
}

export type Pinned = Pick<History, "handover" | "handoverAt" | "stepCount" | "catalogVersion">;

/** About how much of a file goes into one item. */
const PART_BYTES = ENTRY_BYTES_MAX;

const planKey = (lane: number): string => `plan:${lane}`;

function comesWhole({ wholeFiles }: FeedSpec, { tables }: Database): boolean {
  if (wholeFiles !== "unless-attributes") return wholeFiles;
  return !tables.some(hasAttributes);
}

/** Reads the files that a region has pinned for a reader's lanes. */
export class HistoryReader {
  readonly #storage: DurableObjectStorage;
  readonly #env: Env;
  readonly #pinned = new Map<number, Files>();
  readonly #plans = new Map<number, HistoryPlan>();

  constructor(storage: DurableObjectStorage, env: Env) {
    this.#storage = storage;
    this.#env = env;
  }

  /**
   * Pins a lane's files, if that is not done yet, and stores their list. Null if the region is gone.
   * A lane `isPartial` when it leaves out later points that its old deletions would hit.
   */
  async open(
    spec: FeedSpec,
    lane: number,
    flushFirst: boolean,
    isPartial = false,
    resending?: Resending,
  ): Promise<Pinned | null> {
    const files = await this.#fetch(spec, lane, flushFirst);
    if (!files) return null;
    // Sent late, one region's old deletion would hit what another has already delivered.
    // The files have it applied in any case.
    const sendsDeletions = !isPartial && files.database.regionCount === 1;
    // Stamped ones reach another deployment from the catalog, which knows those that must stay here.
    const tombstones = files.manifest.tombstones.filter(
      ({ stamp = OLDEST, into }) =>
        !into && sendsDeletions && !(spec.keepsStamps && isUnique(stamp)),
    );
    const manifest = { ...files.manifest, tombstones };
    const range = loadRange(spec.historyRange);
    const takes = (origin: Origin): boolean => takesOrigin(spec, origin);
    const ofFiles = resending
      ? planResending(manifest, spec.rules, range, takes, resending)
      : planHistory(manifest, spec.rules, range, takes);
    const attributes = (await this.#planAttributes(spec, files.database)).map(
      (step): AttributeStep => (resending?.returning.length ? { ...step, isReturned: true } : step),
    );
    const plan = { ...ofFiles, steps: [...ofFiles.steps, ...attributes] };
    saveDocument(this.#storage, planKey(lane), plan);
    this.#plans.set(lane, plan);
    const { version: catalogVersion } = files.database;
    const { handoverAt } = files;
    return {
      handover: files.manifest.flushedIndex,
      handoverAt,
      stepCount: plan.steps.length,
      catalogVersion,
    };
  }

  async close({ region, reader }: FeedSpec, lane: number): Promise<void> {
    await regionAt(this.#env, region).unpin(region, reader.id, lane);
    this.#storage.kv.delete(planKey(lane));
    this.#pinned.delete(lane);
    this.#plans.delete(lane);
  }

  async read(
    spec: FeedSpec,
    place: Place,
    scope: Scope,
    catalogVersion: number,
  ): Promise<Item | Rejected> {
    const { lane, step, from } = place;
    const files = await this.#files(spec, lane);
    const planned = this.#plan(lane).steps[step];
    const span = (to: FileCursor | null, progressIndex: number): HistorySpan => ({
      kind: "history",
      lane,
      step,
      from,
      to,
      progressIndex,
    });
    const versions = { catalogVersion, writtenAt: 0 };
    if ("deletion" in planned) {
      const tombstone = files.manifest.tombstones.find(({ index }) => index === planned.deletion);
      assert(tombstone, "a pin keeps its deletions");
      const { deletion, origin, index, stamp = OLDEST } = tombstone;
      const change = { kind: "delete", database: files.database.name, deletion } as const;
      return {
        span: span(null, index),
        content: { kind: "change", change, stamp, scope },
        origin,
        ...versions,
      };
    }
    if ("table" in planned) {
      const frames = await this.#readAttributes(spec, files.database, planned, scope);
      if (frames.length === 0) return { span: span(null, 0), content: null };
      const content = { kind: "tablets", frames } as const;
      const { isReturned } = planned;
      return { span: span(null, 0), content, isReturned, origin: [], ...versions };
    }
    const file = files.manifest.files.find(({ id }) => id === planned.file);
    assert(file, "a pin keeps its files");
    const { origin, progressIndex } = file;
    const isWhole = from === null && !place.to && comesWhole(spec, files.database);
    const part = await this.#readPart(spec, files, file, scope, place, isWhole);
    if (part.tablets.length === 0) return { span: span(part.next, 0), content: null };
    if (isWhole) {
      return {
        span: span(null, progressIndex),
        content: { kind: "file", file },
        origin,
        ...versions,
      };
    }
    const frames = framesOf(part.tablets);
    return {
      span: span(part.next, progressIndex),
      content: { kind: "tablets", frames },
      isReturned: this.#plan(lane).returned?.includes(file.id) || undefined,
      origin,
      ...versions,
    };
  }

  /** What `scope` selects of a file that is pinned for `lane` or, with null, that the region has now. */
  async export(
    spec: FeedSpec,
    lane: number | null,
    fileId: number,
    scope: Scope,
  ): Promise<Uint8Array | null> {
    const { region } = spec;
    const files =
      lane === null
        ? await regionAt(this.#env, region).files(region)
        : await this.#files(spec, lane);
    const file = files?.manifest.files.find(({ id }) => id === fileId);
    if (!files || !file) return null;
    return watchForDamage(
      this.#env,
      region,
      exportFile(this.#request(spec, files, file, scope, lane)),
    );
  }

  /** A history with a time range has only the devices that have rows in it. */
  async #planAttributes(spec: FeedSpec, { name, tables }: Database): Promise<AttributeStep[]> {
    const { region, reader, rules, keepsStamps, historyRange } = spec;
    if (!keepsStamps || !rules.inserts || !covers(loadRange(historyRange), ALL_TIME)) return [];
    const scope = scopeOf(reader.selection);
    const steps: AttributeStep[] = [];
    for (const { name: table } of tables.filter(hasAttributes)) {
      if (!scope.hasTable(name, table)) continue;
      const devices = await regionAt(this.#env, region).attributes(region, table, null);
      steps.push(...planAttributes(table, devices ?? []));
    }
    return steps;
  }

  async #readAttributes(
    { region }: FeedSpec,
    pinned: Database,
    step: AttributeStep,
    scope: Scope,
  ): Promise<TabletFrame[]> {
    const stub = regionAt(this.#env, region);
    const devices = await stub.attributes(region, step.table, null);
    const database = (await stub.files(region))?.database;
    if (!devices || !database) return [];
    const [before, now] = [pinned, database].map(({ tables }) =>
      tagNames(tables.find(({ name }) => name === step.table)?.columns ?? []),
    );
    // It has been dropped and made again, so all that it holds is in the log that follows.
    if (before.some((tag, at) => tag !== now[at])) return [];
    const time = ticksOf(Date.now(), settingsOf(this.#env).precision);
    return selectFrames(framesOf(attributeTablets(pinned, step, devices, time)), scope, ALL_TIME);
  }

  #readPart(
    spec: FeedSpec,
    files: Files,
    file: FileRecord,
    scope: Scope,
    place: Place,
    isWhole: boolean,
  ): Promise<FilePart> {
    const { region } = spec;
    const part = readFilePart({
      ...this.#request(spec, files, file, scope, place.lane),
      from: place.from,
      // A whole file is only looked into, to see whether anything of it is selected.
      to: isWhole ? undefined : place.to,
      maxBytes: isWhole ? 1 : PART_BYTES,
      attributes: async (table, devices) =>
        (await regionAt(this.#env, region).attributes(region, table, devices)) ?? [],
    });
    return watchForDamage(this.#env, region, part);
  }

  #request(
    spec: FeedSpec,
    { manifest, database }: Files,
    file: FileRecord,
    scope: Scope,
    lane: number | null,
  ) {
    const skipsOverwritten = lane !== null && this.#plan(lane).skipsOverwritten;
    return {
      bucket: this.#env.FILES,
      file,
      tombstones: manifest.tombstones,
      database,
      precision: settingsOf(this.#env).precision,
      now: Date.now(),
      scope,
      stamps: spec.keepsStamps,
      range: loadRange(spec.historyRange),
      newer: skipsOverwritten ? filesThatOverride(file, manifest.files) : undefined,
    };
  }

  #plan(lane: number): HistoryPlan {
    const plan = this.#plans.get(lane) ?? loadDocument<HistoryPlan>(this.#storage, planKey(lane));
    assert(plan, "a lane with history has a plan");
    this.#plans.set(lane, plan);
    return plan;
  }

  async #files(spec: FeedSpec, lane: number): Promise<Files> {
    const files = this.#pinned.get(lane) ?? (await this.#fetch(spec, lane, false));
    return files ?? fail("UNAVAILABLE", `${spec.reader.name} is being dropped.`);
  }

  async #fetch(
    { region, reader }: FeedSpec,
    lane: number,
    flushFirst: boolean,
  ): Promise<PinnedFiles | null> {
    const files = await regionAt(this.#env, region).pin(region, reader.id, lane, flushFirst);
    if (files) this.#pinned.set(lane, files);
    return files;
  }
}
