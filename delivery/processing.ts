import type { Attributes } from "../core/attributes/keys.ts";
import type { TabletFrame } from "../core/log-entry.ts";
import { settingsOf } from "../core/settings.ts";
import type { Tablet } from "../core/tablet.ts";
import { decodeTablet } from "../formats/tablet/binary.ts";
import { isolateMemory } from "../platform/budget.ts";
import { loadLongText, saveLongText } from "../platform/documents.ts";
import type { Env } from "../platform/env.ts";
import { configureProcessor } from "../plugins/processors/index.ts";
import type { Overflow, Processor, ProcessorSetup } from "../plugins/processors/processor.ts";
import type { Feed } from "./feed/feed.ts";

type Input = Pick<Feed<unknown>, "spec" | "position" | "isDone">;

const STATE = "processor-state";
const LARGE_STATE_CHARACTERS = 64 * 1024;

/**
 * A reader's processor in one region, with its stored state. Whoever takes its output must store
 * that, the state and the progress with no await between: the three are then one transaction.
 */
export class Processing {
  readonly #storage: DurableObjectStorage;
  readonly #setup: ProcessorSetup;
  readonly #feed: Input;
  readonly #database: string;
  /** Heads the stored state, since state that was made under other attributes means nothing. */
  readonly #heading: string;
  readonly #memory = isolateMemory.grant("state");
  #saved: string;
  #opened: { processor: Processor; overflow: StoredOverflow } | null = null;

  private constructor(
    storage: DurableObjectStorage,
    attributes: Attributes,
    setup: ProcessorSetup,
    feed: Input,
  ) {
    this.#storage = storage;
    this.#setup = setup;
    this.#feed = feed;
    this.#database = feed.position.start.database;
    this.#heading = `${JSON.stringify(attributes)}\n`;
    const stored = loadLongText(storage, STATE);
    this.#saved = stored?.startsWith(this.#heading) ? stored.slice(this.#heading.length) : "";
  }

  /** Null when the attributes name no processor, or one that changes nothing. */
  static open(
    storage: DurableObjectStorage,
    env: Env,
    feed: Input,
    attributes: Attributes,
  ): Processing | null {
    const { selection, followsLog } = feed.spec.reader;
    const { precision } = settingsOf(env);
    const context = { dialect: selection.model, precision, ends: !followsLog };
    const { setup } = configureProcessor(attributes, context);
    return setup && new Processing(storage, attributes, setup, feed);
  }

  get derivesValues(): boolean {
    return this.#setup.derivesValues;
  }

  /** The database that its output goes to, if that is not the source's. */
  get database(): string | undefined {
    return this.#setup.database;
  }

  /** Each save stores the whole state, so with a large one it pays to take few, large steps. */
  get hasLargeState(): boolean {
    return this.#saved.length > LARGE_STATE_CHARACTERS;
  }

  /** No more input comes to a snapshot that has been read, so it has nothing to wait for. */
  get dueAt(): number | null {
    const dueAt = this.#processor.dueAt();
    return dueAt !== null && this.#feed.isDone ? Math.min(dueAt, Date.now()) : dueAt;
  }

  process(frames: readonly TabletFrame[]): Tablet[] {
    return this.#processor.process(frames.map(decodeTablet), this.#database, Date.now());
  }

  emitDue(now: number): Tablet[] {
    const dueAt = this.#feed.isDone ? this.#processor.dueAt() : null;
    return this.#processor.emitDue(Math.max(now, dueAt ?? now));
  }

  save(): void {
    this.#store(this.#processor.save() ?? "");
    this.#opened?.overflow.save();
  }

  /** Saves after `work`. If that throws, the state is the one last saved. */
  step<T>(work: (processing: this) => T): T {
    try {
      const result = work(this);
      this.save();
      return result;
    } catch (error) {
      this.#opened = null;
      throw error;
    }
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
    this.#store("");
  }

  get #processor(): Processor {
    if (!this.#opened) {
      const overflow = new StoredOverflow(this.#storage, this.#saved === "");
      this.#opened = { processor: this.#setup.open(this.#saved || null, overflow), overflow };
    }
    return this.#opened.processor;
  }

  #store(state: string): void {
    if (state !== this.#saved) saveLongText(this.#storage, STATE, this.#heading + state);
    this.#saved = state;
    // Once as this text, and once in the processor.
    this.#memory.force(2 * state.length);
  }
}

const PREFIX = "processor-overflow:";
const PAGE = 128;

/** A processor's state beyond its memory limit, a row for each key. Only `save` writes. */
export class StoredOverflow implements Overflow {
  readonly #storage: DurableObjectStorage;
  /** Null for what has been taken. */
  readonly #unsaved = new Map<string, string | null>();
  #isInherited: boolean;

  /** A processor that starts afresh must not see the rows of the one before it. */
  constructor(storage: DurableObjectStorage, startsAfresh: boolean) {
    this.#storage = storage;
    this.#isInherited = startsAfresh;
  }

  take(key: string): string | null {
    const text = this.#unsaved.has(key) ? (this.#unsaved.get(key) ?? null) : this.#load(key);
    if (text !== null) this.#unsaved.set(key, null);
    return text;
  }

  put(key: string, text: string): void {
    this.#unsaved.set(key, text);
  }

  save(): void {
    if (this.#isInherited) this.#clear();
    this.#isInherited = false;
    for (const [key, text] of this.#unsaved) {
      // Saving an empty text first removes the further rows of a long one.
      saveLongText(this.#storage, PREFIX + key, text ?? "");
      if (text === null) this.#storage.kv.delete(PREFIX + key);
    }
    this.#unsaved.clear();
  }

  #load(key: string): string | null {
    return this.#isInherited ? null : loadLongText(this.#storage, PREFIX + key);
  }

  #clear(): void {
    const { kv } = this.#storage;
    const nextKeys = (): string[] =>
      Array.from(kv.list({ prefix: PREFIX, limit: PAGE }), ([key]) => key);
    for (let keys = nextKeys(); keys.length > 0; keys = nextKeys()) {
      for (const key of keys) kv.delete(key);
    }
  }
}
