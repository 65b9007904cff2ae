import { settingsOf } from "../../core/settings.ts";
import type { Tablet } from "../../core/tablet.ts";
import { configureProcessor } from "../../plugins/processors/index.ts";
import type { Processor, ProcessorSetup } from "../../plugins/processors/processor.ts";
import type { Env } from "../common/env.ts";
import { loadLongText, saveLongText } from "../common/long-text.ts";
import type { CommitSpec } from "./contract.ts";

const STATE = "processor";
const LARGE_STATE_CHARACTERS = 64 * 1024;

/**
 * A topic's processor in one region, with its stored state. Whoever takes its output must store
 * that, and the progress, before the next await: the three are then one transaction.
 */
export class Processing {
  readonly #storage: DurableObjectStorage;
  readonly #setup: ProcessorSetup;
  readonly #database: string;
  #saved: string;
  #opened: Processor | null = null;

  private constructor(storage: DurableObjectStorage, setup: ProcessorSetup, database: string) {
    this.#storage = storage;
    this.#setup = setup;
    this.#database = database;
    this.#saved = loadLongText(storage, STATE) ?? "";
  }

  /** Null when the topic has no processor, or one that changes nothing. */
  static of(
    storage: DurableObjectStorage,
    env: Env,
    spec: CommitSpec,
    database: string,
  ): Processing | null {
    const context = { dialect: spec.reader.selection.model, precision: settingsOf(env).precision };
    const { setup } = configureProcessor(spec.processor, context);
    return setup && new Processing(storage, setup, database);
  }

  get derivesValues(): boolean {
    return this.#setup.derivesValues;
  }

  /** Each step stores the whole state, so with a large one it pays to take few, large steps. */
  get hasLargeState(): boolean {
    return this.#saved.length > LARGE_STATE_CHARACTERS;
  }

  get dueAt(): number | null {
    return this.#processor.dueAt();
  }

  /** `then` makes what is stored of the output. If either throws, the state is as it was. */
  process<T>(tablets: readonly Tablet[], then: (output: Tablet[]) => T): T {
    return this.#step((processor) => then(processor.process(tablets, this.#database, Date.now())));
  }

  emitDue<T>(now: number, then: (output: Tablet[]) => T): T {
    return this.#step((processor) => then(processor.emitDue(now)));
  }

  /** All the output for tablets that are out of the log's order, and so must not touch the state. */
  processApart(tablets: readonly Tablet[]): Tablet[] {
    const processor = this.#setup.open(null);
    const output = processor.process(tablets, this.#database, Date.now());
    const dueAt = processor.dueAt();
    return dueAt === null ? output : [...output, ...processor.emitDue(dueAt)];
  }

  reset(): void {
    this.#opened = null;
    this.#save("");
  }

  get #processor(): Processor {
    this.#opened ??= this.#setup.open(this.#saved || null);
    return this.#opened;
  }

  #step<T>(work: (processor: Processor) => T): T {
    const processor = this.#processor;
    this.#opened = null;
    const result = work(processor);
    this.#save(processor.save() ?? "");
    this.#opened = processor;
    return result;
  }

  #save(state: string): void {
    if (state !== this.#saved) saveLongText(this.#storage, STATE, state);
    this.#saved = state;
  }
}
