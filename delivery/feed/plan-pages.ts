import { assert } from "../../core/errors.ts";
import { listDocuments, loadDocument, saveDocument } from "../../platform/documents.ts";
import type { HistoryPlan, PlanPage } from "../progress/history-plan.ts";

const DIGITS = 16;
const PAGES_PER_DELETE = 100;

const planKey = (lane: number): string => `plan:${lane}`;
const pagesPrefix = (lane: number): string => `${planKey(lane)}:`;
/** By the step that follows it, so that the first key after a step's is that of its page. */
const pageKey = (lane: number, end: number): string =>
  pagesPrefix(lane) + String(end).padStart(DIGITS, "0");

/** The stored plans of a reader's lanes: a first row, and one for each page that it has come to. */
export class PlanPages {
  readonly #storage: DurableObjectStorage;
  readonly #plans = new Map<number, HistoryPlan>();
  /** By lane, the later page that was used last. */
  readonly #pages = new Map<number, PlanPage>();

  constructor(storage: DurableObjectStorage) {
    this.#storage = storage;
  }

  begin(lane: number, plan: HistoryPlan): void {
    saveDocument(this.#storage, planKey(lane), plan);
    this.#plans.set(lane, plan);
  }

  add(lane: number, page: PlanPage): void {
    if (page.steps.length === 0) return;
    saveDocument(this.#storage, pageKey(lane, page.first + page.steps.length), page);
    this.#pages.set(lane, page);
  }

  plan(lane: number): HistoryPlan {
    const plan = this.#plans.get(lane) ?? loadDocument<HistoryPlan>(this.#storage, planKey(lane));
    assert(plan, "a lane with history has a plan");
    this.#plans.set(lane, plan);
    return plan;
  }

  /** Undefined for a step that has not been planned yet. */
  pageOf(lane: number, step: number): PlanPage | undefined {
    const plan = this.plan(lane);
    if (step < plan.steps.length) return { ...plan, first: 0, stepCount: plan.steps.length };
    const last = this.#pages.get(lane);
    if (last && last.first <= step && step < last.first + last.steps.length) return last;
    const from = { startAfter: pageKey(lane, step), limit: 1 };
    const page = listDocuments<PlanPage>(this.#storage, pagesPrefix(lane), from).at(0)?.[1];
    if (page) this.#pages.set(lane, page);
    return page;
  }

  remove(lane: number): void {
    const prefix = pagesPrefix(lane);
    const some = (): [string, unknown][] =>
      listDocuments(this.#storage, prefix, { startAfter: prefix, limit: PAGES_PER_DELETE });
    for (let pages = some(); pages.length > 0; pages = some()) {
      for (const [key] of pages) this.#storage.kv.delete(prefix + key);
    }
    this.#storage.kv.delete(planKey(lane));
    this.#plans.delete(lane);
    this.#pages.delete(lane);
  }
}
