/**
 * Plans a history a page at a time. A page that is not the last ends with a step that stands for the
 * rest. Passing that step plans the next page and stores it, and only then does the position move, so
 * after a crash the same page is found or made again.
 */
import type { Database } from "../../core/catalog/schema.ts";
import { fail } from "../../core/errors.ts";
import { scopeOf } from "../../core/pattern/scope.ts";
import { isUnique, OLDEST } from "../../core/stamp.ts";
import { ALL_TIME, covers, loadRange } from "../../core/time.ts";
import { decodeDeviceList } from "../../formats/device-list.ts";
import { HISTORY_PAGE_FILES, type RegionApi } from "../../rpc/region.ts";
import type { FilePage, Manifest } from "../../storage/files/manifest.ts";
import {
  type HistoryStep,
  orderOf,
  type PlanChoice,
  type PlanPage,
  planFiles,
  type Resending,
  type Rest,
} from "../progress/history-plan.ts";
import { ATTRIBUTE_STEP_DEVICES, attributeStep, hasAttributes } from "./attribute-history.ts";
import { type FeedSpec, takesOrigin } from "./item.ts";

export const ALL_FILES: Rest = { after: null, seen: 0 };

export function refuseDropped({ reader }: Pick<FeedSpec, "reader">): never {
  fail("UNAVAILABLE", `${reader.name} is being dropped.`);
}

/** A history with a time range has only the devices that have rows in it. */
function tablesWithAttributes(spec: FeedSpec, { name, tables }: Database): string[] {
  const { reader, rules, keepsStamps, historyRange } = spec;
  if (!keepsStamps || !rules.inserts || !covers(loadRange(historyRange), ALL_TIME)) return [];
  const scope = scopeOf(reader.selection);
  return tables.flatMap((it) =>
    hasAttributes(it) && scope.hasTable(name, it.name) ? it.name : [],
  );
}

/** A lane `isPartial` when it leaves out later points that its old deletions would hit. */
export function choiceOf(
  spec: FeedSpec,
  database: Database,
  isPartial: boolean,
  resending?: Resending,
): PlanChoice {
  const { rules, historyRange: range, forwards, keepsStamps } = spec;
  // Sent late, one region's old deletion would hit what another has already delivered.
  // The files have it applied in any case.
  const sendsDeletions = !isPartial && database.regionCount === 1;
  const tables = tablesWithAttributes(spec, database);
  return { rules, range, forwards, keepsStamps, sendsDeletions, resending, tables };
}

export class HistoryPlanner {
  readonly #stub: RegionApi;
  readonly #spec: Pick<FeedSpec, "region" | "reader">;
  readonly #manifest: Manifest;
  readonly #choice: PlanChoice;

  constructor(stub: RegionApi, spec: FeedSpec, manifest: Manifest, choice: PlanChoice) {
    this.#stub = stub;
    this.#spec = spec;
    this.#manifest = manifest;
    this.#choice = choice;
  }

  /** The page that begins `rest`, and whose first step has the number `first`. */
  async page(rest: Rest, first: number): Promise<PlanPage> {
    const { unseen = 0, ...page } = await ("seen" in rest
      ? this.#files(rest)
      : this.#attributes(rest));
    return { ...page, first, stepCount: first + page.steps.length + unseen };
  }

  async #files(
    rest: Extract<Rest, { seen: number }>,
  ): Promise<Pick<PlanPage, "steps" | "returned"> & { unseen?: number }> {
    const [choice, manifest] = [this.#choice, this.#manifest];
    const { files, next } = await this.#filePage(rest);
    // Stamped ones reach another deployment from the catalog, which knows those that must stay here.
    const tombstones = manifest.tombstones.filter(
      ({ index, stamp = OLDEST, into }) =>
        !into &&
        choice.sendsDeletions &&
        index <= manifest.flushedIndex &&
        !(choice.keepsStamps && isUnique(stamp)),
    );
    const taker = { ...choice, reader: this.#spec.reader };
    const page = planFiles({ files, tombstones, after: rest.after, next }, choice, (origin) =>
      takesOrigin(taker, origin),
    );
    if (!next) return { ...page, steps: [...page.steps, ...this.#tableFrom(0)] };
    const seen = rest.seen + files.length;
    const steps = [...page.steps, { rest: { after: next, seen } }];
    return { ...page, steps, unseen: Math.max(0, manifest.fileCount - seen) };
  }

  async #filePage({ after }: Extract<Rest, { seen: number }>): Promise<Omit<FilePage, "edition">> {
    const { edition, files } = this.#manifest;
    if (!this.#choice.rules.inserts) return { files: [], next: null };
    if (files && !after) return { files, next: null };
    const query = { edition, order: orderOf(this.#choice), after, limit: HISTORY_PAGE_FILES };
    return (await this.#stub.filePage(this.#spec.region, query)) ?? refuseDropped(this.#spec);
  }

  #tableFrom(table: number): HistoryStep[] {
    return table < this.#choice.tables.length ? [{ rest: { table, from: "" } }] : [];
  }

  async #attributes(
    rest: Extract<Rest, { from: string }>,
  ): Promise<{ steps: HistoryStep[]; unseen?: number }> {
    const { tables, resending } = this.#choice;
    const query = { table: tables[rest.table], from: rest.from };
    const asked = { ...query, limit: ATTRIBUTE_STEP_DEVICES, stamps: true };
    const page =
      (await this.#stub.devicePage(this.#spec.region, asked)) ?? refuseDropped(this.#spec);
    const step = attributeStep(query, [...decodeDeviceList(page.devices)]);
    const isReturned = resending?.returning.length ? true : undefined;
    return {
      steps: [
        ...(step ? [{ ...step, isReturned } as const] : []),
        ...(page.next === null
          ? this.#tableFrom(rest.table + 1)
          : [{ rest: { ...rest, from: page.next } }]),
      ],
    };
  }
}
