import type { Database } from "../../core/catalog/schema.ts";
import type { DeviceAttributes } from "../../core/device.ts";
import { tagNames } from "../../core/device-rows.ts";
import { assert } from "../../core/errors.ts";
import { ENTRY_BYTES_MAX } from "../../core/limits.ts";
import type { TabletFrame } from "../../core/log-entry.ts";
import type { Scope } from "../../core/selection.ts";
import { settingsOf } from "../../core/settings.ts";
import { OLDEST } from "../../core/stamp.ts";
import { ALL_TIME, loadRange, ticksOf } from "../../core/time.ts";
import { type DevicePage, decodeDeviceList } from "../../formats/device-list.ts";
import type { Env } from "../../platform/env.ts";
import type { Files, FileView, PinnedFiles } from "../../rpc/region.ts";
import { regionAt } from "../../rpc/region.ts";
import { watchForDamage } from "../../rpc/region-data.ts";
import type { FileCursor, FileKey, FilePage, FileRecord } from "../../storage/files/manifest.ts";
import { filesThatOverride, PAGE_FILES_MAX } from "../../storage/files/manifest.ts";
import { exportFile } from "../../storage/scan/export.ts";
import { type FilePart, readFilePart } from "../../storage/scan/file-part.ts";
import type { CellRequest } from "../../storage/scan/selected-cells.ts";
import {
  type HistoryStep,
  type Resending,
  type Rest,
  skipsOverwritten,
} from "../progress/history-plan.ts";
import type { History, HistorySpan } from "../progress/window.ts";
import {
  ATTRIBUTE_STEP_DEVICES,
  type AttributeStep,
  attributeTablets,
  hasAttributes,
} from "./attribute-history.ts";
import { ALL_FILES, choiceOf, HistoryPlanner, refuseDropped } from "./history-planner.ts";
import { type FeedSpec, framesOf, type Item, type Rejected, selectFrames } from "./item.ts";
import { PlanPages } from "./plan-pages.ts";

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

/** The records that one call fetches, for the steps that come next. */
const RECORDS_AHEAD = 32;

/** A file that is being read, with the files whose cells are left out of it. */
type OpenFile = FileView & { readonly newer?: readonly FileRecord[] };

/** What a reader has fetched of a lane's pin. */
interface PinnedLane extends Files {
  records: readonly FileRecord[];
  open?: OpenFile;
}

function comesWhole({ wholeFiles }: FeedSpec, { tables }: Database): boolean {
  if (wholeFiles !== "unless-attributes") return wholeFiles;
  return !tables.some(hasAttributes);
}

/** Reads the files that a region has pinned for a reader's lanes. */
export class HistoryReader {
  readonly #env: Env;
  readonly #pinned = new Map<number, PinnedLane>();
  readonly #plans: PlanPages;

  constructor(storage: DurableObjectStorage, env: Env) {
    this.#env = env;
    this.#plans = new PlanPages(storage);
  }

  /**
   * Pins a lane's files, if that is not done yet, and plans the first of them. Null if the region is gone.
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
    const choice = choiceOf(spec, files.database, isPartial, resending);
    const stub = regionAt(this.#env, spec.region);
    const planner = new HistoryPlanner(stub, spec, files.manifest, choice);
    const { steps, returned, stepCount } = await planner.page(ALL_FILES, 0);
    this.#plans.begin(lane, {
      steps,
      returned,
      choice,
      skipsOverwritten: skipsOverwritten(choice),
    });
    const { version: catalogVersion } = files.database;
    const { handoverAt } = files;
    return {
      handover: files.manifest.flushedIndex,
      handoverAt,
      stepCount,
      catalogVersion,
    };
  }

  async close({ region, reader }: FeedSpec, lane: number): Promise<void> {
    await regionAt(this.#env, region).unpin(region, reader.id, lane);
    this.#plans.remove(lane);
    this.#pinned.delete(lane);
  }

  async read(
    spec: FeedSpec,
    place: Place,
    scope: Scope,
    catalogVersion: number,
  ): Promise<Item | Rejected> {
    const { lane, step, from } = place;
    const files = await this.#files(spec, lane);
    const page = this.#plans.pageOf(lane, step);
    assert(page, "a step is planned before the position comes to it");
    const planned = page.steps[step - page.first];
    const span = (to: FileCursor | null, progressIndex: number): HistorySpan => ({
      kind: "history",
      lane,
      step,
      from,
      to,
      progressIndex,
    });
    const versions = { catalogVersion, writtenAt: 0 };
    if ("rest" in planned) {
      const stepCount = await this.#planMore(spec, lane, planned.rest, step + 1);
      return { span: { ...span(null, 0), stepCount }, content: null };
    }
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
    const open = await this.#openFile(spec, lane, planned.file, page.steps, step - page.first);
    assert(open, "a pin keeps its files");
    const { file } = open;
    const { origin, progressIndex } = file;
    const isWhole = from === null && !place.to && comesWhole(spec, files.database);
    const part = await this.#readPart(spec, open, scope, place, isWhole);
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
      isReturned: page.returned?.includes(file.id) || undefined,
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
    const open = await (lane === null
      ? this.#currentFile(spec, fileId)
      : this.#openFile(spec, lane, fileId));
    return open && watchForDamage(this.#env, region, exportFile(this.#request(spec, open, scope)));
  }

  /** None that a growth may have taken devices from since it was handed out. */
  async #currentFile({ region }: FeedSpec, id: number): Promise<FileView | null> {
    const stub = regionAt(this.#env, region);
    const last = (await stub.switches(region))?.switches.at(-1);
    const open = await stub.file(region, id, last?.to);
    const mayHaveLost =
      open && last && region.number < last.from && open.file.sealedAt <= last.writtenAt;
    return mayHaveLost ? null : open;
  }

  /** Gives the lane's count of steps as it is known then. */
  async #planMore(spec: FeedSpec, lane: number, rest: Rest, first: number): Promise<number> {
    const known = this.#plans.pageOf(lane, first);
    if (known) return known.stepCount;
    const { choice } = this.#plans.plan(lane);
    assert(choice, "a plan that goes on says how");
    const { manifest } = await this.#files(spec, lane);
    const planner = new HistoryPlanner(regionAt(this.#env, spec.region), spec, manifest, choice);
    const page = await planner.page(rest, first);
    this.#plans.add(lane, page);
    return page.stepCount;
  }

  /** Null when the lane's pin lacks it. The steps from `at` on are those that will be read next. */
  async #openFile(
    spec: FeedSpec,
    lane: number,
    id: number,
    steps: readonly HistoryStep[] = [],
    at = 0,
  ): Promise<OpenFile | null> {
    const pinned = await this.#files(spec, lane);
    if (pinned.open?.file.id === id) return pinned.open;
    const { region } = spec;
    const { manifest, database } = pinned;
    const isIt = (file: FileRecord): boolean => file.id === id;
    let file = (manifest.files ?? pinned.records).find(isIt);
    if (!file && !manifest.files) {
      const ahead = steps
        .slice(at + 1, at + RECORDS_AHEAD)
        .flatMap((it) => ("file" in it ? it.file : []));
      const stub = regionAt(this.#env, region);
      const records = await stub.fileRecords(region, [id, ...ahead], manifest.edition);
      pinned.records = records ?? refuseDropped(spec);
      file = pinned.records.find(isIt);
    }
    if (!file) return null;
    const { skipsOverwritten } = this.#plans.plan(lane);
    const newer = skipsOverwritten ? await this.#overriding(spec, pinned, file) : undefined;
    pinned.open = { file, tombstones: manifest.tombstones, database, newer };
    return pinned.open;
  }

  async #overriding(spec: FeedSpec, { manifest }: Files, file: FileRecord): Promise<FileRecord[]> {
    if (manifest.files) return filesThatOverride(file, manifest.files);
    const { region } = spec;
    const { sequence, version } = file;
    const query = {
      edition: manifest.edition,
      order: "start",
      range: loadRange(file.range),
      overriding: { sequence, version },
      limit: PAGE_FILES_MAX,
    } as const;
    const found: FileRecord[] = [];
    let after: FileKey | null = null;
    do {
      const page: FilePage =
        (await regionAt(this.#env, region).filePage(region, { ...query, after })) ??
        refuseDropped(spec);
      found.push(...page.files);
      after = page.next;
    } while (after);
    return found;
  }

  async #readAttributes(
    { region }: FeedSpec,
    pinned: Database,
    step: AttributeStep,
    scope: Scope,
  ): Promise<TabletFrame[]> {
    const stub = regionAt(this.#env, region);
    const devices: DeviceAttributes[] = [];
    for (let from: string | null = step.from; from !== null && from <= step.through; ) {
      const query = { table: step.table, from, limit: ATTRIBUTE_STEP_DEVICES, stamps: true };
      const page: DevicePage | null = await stub.devicePage(region, query);
      for (const device of decodeDeviceList(page?.devices ?? "")) devices.push(device);
      from = page?.next ?? null;
    }
    const database = await stub.database(region);
    if (!database) return [];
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
    open: OpenFile,
    scope: Scope,
    place: Place,
    isWhole: boolean,
  ): Promise<FilePart> {
    const { region } = spec;
    const part = readFilePart({
      ...this.#request(spec, open, scope),
      from: place.from,
      // A whole file is only looked into, to see whether anything of it is selected.
      to: isWhole ? undefined : place.to,
      maxBytes: isWhole ? 1 : PART_BYTES,
      attributes: async (devices) =>
        (await regionAt(this.#env, region).attributes(region, devices)) ?? [],
    });
    return watchForDamage(this.#env, region, part);
  }

  #request(spec: FeedSpec, open: OpenFile, scope: Scope): CellRequest & { scope: Scope } {
    return {
      ...open,
      bucket: this.#env.FILES,
      precision: settingsOf(this.#env).precision,
      now: Date.now(),
      scope,
      stamps: spec.keepsStamps,
      range: loadRange(spec.historyRange),
    };
  }

  async #files(spec: FeedSpec, lane: number): Promise<PinnedLane> {
    return this.#pinned.get(lane) ?? (await this.#fetch(spec, lane, false)) ?? refuseDropped(spec);
  }

  async #fetch(
    { region, reader }: FeedSpec,
    lane: number,
    flushFirst: boolean,
  ): Promise<(PinnedFiles & PinnedLane) | null> {
    const files = await regionAt(this.#env, region).pin(region, reader.id, lane, flushFirst);
    const pinned = files && { ...files, records: [] };
    if (pinned) this.#pinned.set(lane, pinned);
    return pinned;
  }
}
