import type { Attributes } from "../../core/attributes/keys.ts";
import type { TabletFrame } from "../../core/log/entry.ts";
import type { Model } from "../../core/tablet.ts";
import type { Precision } from "../../core/time.ts";
import { decodeTablet } from "../../formats/tablet/binary.ts";
import { configureProcessor } from "../../plugins/processors/index.ts";
import type { Processor, ProcessorSetup } from "../../plugins/processors/processor.ts";
import { loadLongText, saveLongText } from "../common/long-text.ts";
import { framesOf } from "./cargo.ts";

const STATE = "processor-state";

/** A task's processor, with the state that it has stored. */
export class Processing {
  readonly derivesValues: boolean;
  readonly #storage: DurableObjectStorage;
  readonly #processor: Processor;
  /** Heads the stored state, since state that was made under other attributes means nothing. */
  readonly #heading: string;

  private constructor(
    storage: DurableObjectStorage,
    attributes: Attributes,
    setup: ProcessorSetup,
  ) {
    this.derivesValues = setup.derivesValues;
    this.#storage = storage;
    this.#heading = `${JSON.stringify(attributes)}\n`;
    const stored = loadLongText(storage, STATE);
    this.#processor = setup.open(
      stored?.startsWith(this.#heading) ? stored.slice(this.#heading.length) : null,
    );
  }

  /** Null when the attributes name a processor that changes nothing. */
  static open(
    storage: DurableObjectStorage,
    attributes: Attributes,
    context: { dialect: Model; precision: Precision },
  ): Processing | null {
    const { setup } = configureProcessor(attributes, context);
    return setup && new Processing(storage, attributes, setup);
  }

  process(frames: readonly TabletFrame[], database: string): TabletFrame[] {
    return framesOf(this.#processor.process(frames.map(decodeTablet), database, Date.now()));
  }

  dueAt(): number | null {
    return this.#processor.dueAt();
  }

  emitDue(): TabletFrame[] {
    return framesOf(this.#processor.emitDue(Date.now()));
  }

  /** In the same turn as its output and the progress. */
  save(): void {
    const state = this.#processor.save();
    if (state !== null) saveLongText(this.#storage, STATE, this.#heading + state);
  }
}
