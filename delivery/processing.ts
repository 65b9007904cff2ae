import type { Attributes } from "../core/attributes/keys.ts";
import { findTable } from "../core/catalog/lookup.ts";
import type { Database } from "../core/catalog/schema.ts";
import type { DeviceId } from "../core/device.ts";
import { tagNames } from "../core/device-rows.ts";
import { MIB } from "../core/limits.ts";
import type { TabletFrame } from "../core/log-entry.ts";
import { settingsOf } from "../core/settings.ts";
import type { Tablet } from "../core/tablet.ts";
import { decodeTablet } from "../formats/tablet/binary.ts";
import { isolateMemory } from "../platform/budget.ts";
import { loadLongText, saveLongText } from "../platform/documents.ts";
import type { Env } from "../platform/env.ts";
import { deviceOfKey } from "../plugins/processors/device-states.ts";
import { configureProcessor } from "../plugins/processors/index.ts";
import type { Overflow, Processor, ProcessorSetup } from "../plugins/processors/processor.ts";
import type { MovedStates } from "../rpc/readers.ts";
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

  /** Puts the states of devices that have moved away among the overflow, where they give no output. */
  setAside(database: Database, hasMoved: (device: DeviceId) => boolean): void {
    this.step(() => {
      const leaving = this.#processor.release?.((key) => hasMoved(deviceIn(database, key))) ?? [];
      for (const [key, text] of leaving) this.#opened?.overflow.put(key, text);
    });
  }

  /** A page of those. It reads only what is stored, so it may be called amid a step. */
  setAsideStates(
    database: Database,
    after: string | null,
    isWanted: (device: DeviceId) => boolean,
  ): MovedStates {
    const page =
      this.#saved === "" ? { states: [], after: null } : overflowAfter(this.#storage, after);
    const states = page.states.filter(([key]) => isWanted(deviceIn(database, key)));
    return { heading: this.#heading, states, after: page.after };
  }

  adopt({ heading, states }: MovedStates): void {
    if (heading !== this.#heading || states.length === 0) return;
    this.step(() => {
      for (const [key, text] of states)
        this.#processor.adopt?.(key, text, this.#database, Date.now());
    });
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
/** Each page that is taken in saves the whole state, so they are few and large. */
const MOVED_CHARACTERS = 2 * MIB;

function deviceIn(database: Database, key: string): DeviceId {
  return deviceOfKey(key, (name) => tagNames(findTable(database, name)?.columns ?? []));
}

function overflowAfter(
  storage: DurableObjectStorage,
  after: string | null,
): Omit<MovedStates, "heading"> {
  const states: [key: string, text: string][] = [];
  let characters = 0;
  for (const [name] of storage.kv.list({ prefix: PREFIX, startAfter: PREFIX + (after ?? "") })) {
    // The further rows of a long text end in a number, and no key does.
    if (/\d$/.test(name)) continue;
    const [key, text] = [name.slice(PREFIX.length), loadLongText(storage, name) ?? ""];
    states.push([key, text]);
    characters += key.length + text.length;
    if (characters >= MOVED_CHARACTERS) return { states, after: key };
  }
  return { states, after: null };
}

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
