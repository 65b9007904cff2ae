import type { AttributeReader } from "../../core/attributes/reader.ts";
import type { DeviceId } from "../../core/device.ts";
import { tableDeviceId, treeDeviceId } from "../../core/device.ts";
import { requireFormat } from "../../core/errors.ts";
import { MIB, PROCESSOR_BYTES_MAX } from "../../core/limits.ts";
import { utf8Length } from "../../formats/utf8.ts";
import type { Overflow } from "./processor.ts";

const FORMAT_VERSION = 1;
const LIMIT_KEY = "down-sampling.memory-limit-in-bytes";
const LIMIT_BYTES_DEFAULT = 16 * MIB;
/** What a map entry and its two strings take beside their characters. */
const DEVICE_OVERHEAD_BYTES = 96;

export type Scalar = number | bigint | string;
/** The state of each series of one device, by the series' name. */
export type SeriesStates<State> = Map<string, State>;

export function readMemoryLimit(attributes: AttributeReader): number {
  const limit = attributes.integer(LIMIT_KEY, LIMIT_BYTES_DEFAULT, { min: 1 });
  if (limit > PROCESSOR_BYTES_MAX) {
    attributes.warn(
      `A processor keeps at most ${PROCESSOR_BYTES_MAX} bytes for a region, whatever "${LIMIT_KEY}" says.`,
    );
  }
  return Math.min(limit, PROCESSOR_BYTES_MAX);
}

/** JSON has no 64-bit integers, NaN, infinities or -0, so a letter tells what a string holds. */
function pack(scalar: Scalar): number | string {
  if (typeof scalar === "string") return `s${scalar}`;
  if (typeof scalar === "bigint") return `i${scalar}`;
  if (Object.is(scalar, -0)) return "d-0";
  return Number.isFinite(scalar) ? scalar : `d${scalar}`;
}

function unpack(packed: number | string): Scalar {
  if (typeof packed === "number") return packed;
  const text = packed.slice(1);
  if (packed[0] === "s") return text;
  return packed[0] === "i" ? BigInt(text) : Number(text);
}

function textOf(states: SeriesStates<Scalar[]>): string {
  return JSON.stringify(Array.from(states, ([name, state]) => [name, ...state.map(pack)]));
}

/** A key is the JSON of a tree path, or of a table followed by the name and value of each tag that has one. */
export function deviceOfKey(key: string, tagsOf: (table: string) => readonly string[]): DeviceId {
  const parsed: string | string[] = JSON.parse(key);
  if (typeof parsed === "string") return treeDeviceId(parsed);
  const [table, ...pairs] = parsed;
  const values = new Map(
    pairs.flatMap((name, at) => (at % 2 === 0 ? [[name, pairs[at + 1]]] : [])),
  );
  return tableDeviceId(
    table,
    tagsOf(table).map((tag) => values.get(tag) ?? null),
  );
}

function sizeOf(key: string, text: string): number {
  return DEVICE_OVERHEAD_BYTES + utf8Length(key) + utf8Length(text);
}

/**
 * What a processor remembers, by device, the least recently written first. Between tablets it is
 * held only as the text that is saved, so its size is known and reopening can change nothing.
 *
 * Saved, it is a line `[version, kind, notes]`, then a line `key TAB states` for each device.
 */
export class DeviceStates<State extends Scalar[], Notes = never> {
  /** Whatever else the processor has to remember, as JSON. */
  notes: Notes | null = null;
  readonly #kind: string;
  readonly #limitBytes: number;
  readonly #overflow: Overflow | undefined;
  readonly #texts = new Map<string, string>();
  #bytes = 0;

  /**
   * What another `kind` of processor saved, before an ALTER PIPE, is left behind. Without an
   * `overflow`, the devices that do not fit are forgotten.
   */
  constructor(kind: string, limitBytes: number, saved: string | null, overflow?: Overflow) {
    this.#overflow = overflow;
    this.#kind = kind;
    this.#limitBytes = limitBytes;
    if (saved === null) return;
    const [head, ...lines] = saved.split("\n");
    const [version, savedKind, notes] = JSON.parse(head) as [number, string, Notes | null];
    requireFormat("The processor's state", version, FORMAT_VERSION);
    if (savedKind !== kind) return;
    this.notes = notes;
    for (const line of lines) {
      const [key, text] = line.split("\t");
      this.#texts.set(key, text);
      this.#bytes += sizeOf(key, text);
    }
  }

  keys(): string[] {
    return [...this.#texts.keys()];
  }

  /** Removes a device's states, to be changed and `put` back. `key` is JSON text. */
  take(key: string): SeriesStates<State> {
    const text = this.#texts.get(key) ?? this.#overflow?.take(key);
    if (!text) return new Map();
    this.#remove(key, text);
    const series = JSON.parse(text) as [string, ...(number | string)[]][];
    return new Map(series.map(([name, ...packed]) => [name, packed.map(unpack) as State]));
  }

  put(key: string, states: SeriesStates<State>): void {
    if (states.size === 0) return;
    const text = textOf(states);
    this.#texts.set(key, text);
    this.#bytes += sizeOf(key, text);
  }

  /** Moves out the devices written longest ago, until the rest fit the limit. */
  trim(onLeaving?: (key: string, states: SeriesStates<State>) => void): void {
    if (this.#bytes <= this.#limitBytes) return;
    for (const key of this.#texts.keys()) {
      const states = this.take(key);
      onLeaving?.(key, states);
      this.#overflow?.put(key, textOf(states));
      if (this.#bytes <= this.#limitBytes) return;
    }
  }

  /** Removes those in memory whose device `leaves`, and gives them as they are saved. */
  release(leaves: (key: string) => boolean): [key: string, text: string][] {
    const leaving = [...this.#texts].filter(([key]) => leaves(key));
    for (const [key, text] of leaving) this.#remove(key, text);
    return leaving;
  }

  /** Takes in what another has released. It pushes none out: one that does not fit goes itself. */
  adopt(key: string, text: string): void {
    const known = this.#texts.get(key);
    if (known) this.#remove(key, known);
    if (this.#bytes + sizeOf(key, text) > this.#limitBytes) this.#overflow?.put(key, text);
    else {
      this.#texts.set(key, text);
      this.#bytes += sizeOf(key, text);
    }
  }

  #remove(key: string, text: string): void {
    if (this.#texts.delete(key)) this.#bytes -= sizeOf(key, text);
  }

  /** Text even with no device, so that it replaces what was saved before they were forgotten. */
  save(): string {
    const lines = [JSON.stringify([FORMAT_VERSION, this.#kind, this.notes])];
    for (const [key, text] of this.#texts) lines.push(`${key}\t${text}`);
    return lines.join("\n");
  }
}
