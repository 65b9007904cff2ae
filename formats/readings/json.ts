/** `{"device","timestamp","measurements","values"}`: IoTDB's `json` payload, and our plain reading. */

import { parseInt64 } from "../../core/convert.ts";
import { fail, HeadraceError, quoted } from "../../core/errors.ts";
import { COLUMNS_MAX, MIB, READINGS_BYTES_MAX } from "../../core/limits.ts";
import type { Literal } from "../../core/statement/select.ts";
import { DATA_TYPES, type DataType } from "../../core/tablet.ts";
import { readValue } from "../json/parse.ts";
import { JsonScanner, OPEN_ARRAY, OPEN_OBJECT, QUOTE, startsNumber } from "../json/scanner.ts";
import { dataTypeNamed } from "../tablet/cells.ts";
import { deviceName, measurementName } from "../tablet/check.ts";
import { guessNumberType, NULL, type Reading, type ReadingColumn } from "./reading.ts";
import { spelledValue } from "./spelled.ts";

/** A value of a reading's key. Null stands for an object, and for an array that is nested too deep. */
type Member = Literal | Member[] | null;
export type ReadingObject = ReadonlyMap<string, Member>;

export interface ReadingRules {
  /** Whether a key that means nothing here is refused. */
  readonly isStrict: boolean;
  /** What a value stands for. */
  interpret(literal: Literal): Literal;
  /** Whether a new device is aligned. */
  readonly aligned?: boolean;
  /** The time of a reading that gives none. Without it, such a reading is refused. */
  readonly now?: bigint;
}

const KEYS = ["device", "timestamp", "timestamps", "measurements", "values", "datatypes"];
/** `values` by row. */
const ARRAY_DEPTH_MAX = 2;

function readMember(scanner: JsonScanner, depth: number): Member {
  const byte = scanner.peek();
  if (byte === QUOTE) return { kind: "string", text: scanner.string() };
  if (startsNumber(byte)) {
    const start = scanner.at;
    scanner.scanNumber();
    // Not as "integer": JavaScript prints a large float with no point, and `parseValue` knows that.
    return { kind: "decimal", text: scanner.textFrom(start) };
  }
  if (byte === OPEN_ARRAY && depth < ARRAY_DEPTH_MAX) {
    const members: Member[] = [];
    for (let more = scanner.firstElement("a value"); more; more = scanner.nextElement()) {
      members.push(readMember(scanner, depth + 1));
    }
    return members;
  }
  const value = readValue(scanner);
  if (value === null) return NULL;
  return typeof value === "boolean" ? { kind: "boolean", text: String(value) } : null;
}

function readObject(scanner: JsonScanner): ReadingObject {
  const members = new Map<string, Member>();
  for (let key = scanner.firstKey("a reading"); key !== null; key = scanner.nextKey()) {
    // The usual rule, that the last one wins, would lose the points under the first.
    if (members.has(key)) scanner.refuse(`the key ${quoted(key)} is given twice`);
    members.set(key, readMember(scanner, 0));
  }
  return members;
}

/** One object, or an array of them. Only their syntax is checked here. */
export function readObjects(bytes: Uint8Array): ReadingObject[] {
  const scanner = new JsonScanner(bytes);
  const objects: ReadingObject[] = [];
  if (scanner.peek() !== OPEN_ARRAY) objects.push(readObject(scanner));
  else {
    for (let more = scanner.firstElement("readings"); more; more = scanner.nextElement()) {
      objects.push(readObject(scanner));
    }
  }
  scanner.end();
  return objects;
}

function refuse(cause: string): never {
  fail("INVALID_REQUEST", `${cause}.`);
}

function isLiteral(member: Member | undefined): member is Literal {
  return member !== null && member !== undefined && !Array.isArray(member);
}

function textsOf(member: Member | undefined, key: string): string[] {
  const refuseKey = (): never => refuse(`"${key}" must be an array of strings`);
  if (!Array.isArray(member)) return refuseKey();
  return member.map((it) => (isLiteral(it) && it.kind === "string" ? it.text : refuseKey()));
}

function timeOf(member: Member): bigint {
  return (
    (isLiteral(member) ? parseInt64(member.text) : undefined) ??
    refuse(
      `A time must be a 64-bit integer${isLiteral(member) ? `, and ${quoted(member.text)} is not` : ""}`,
    )
  );
}

function given(object: ReadingObject, key: string): Member | undefined {
  const member = object.get(key);
  return member === NULL ? undefined : member;
}

function timedRows(object: ReadingObject, now: bigint | undefined): [bigint[], Member[]] {
  const [one, many, values] = ["timestamp", "timestamps", "values"].map((it) => given(object, it));
  if (!Array.isArray(values)) refuse('"values" must be an array');
  if (many === undefined) {
    const time = one === undefined ? now : timeOf(one);
    return [[time ?? refuse('"timestamp" is missing')], [values]];
  }
  if (one !== undefined) refuse('Give "timestamp" or "timestamps", not both');
  if (!Array.isArray(many)) refuse('"timestamps" must be an array');
  if (many.length !== values.length) {
    refuse(`There are ${many.length} timestamps and ${values.length} rows. Give "values" by row`);
  }
  return [many.map(timeOf), values];
}

function declaredTypes(object: ReadingObject, count: number): DataType[] | undefined {
  const member = given(object, "datatypes");
  if (member === undefined) return undefined;
  const names = textsOf(member, "datatypes");
  if (names.length !== count)
    refuse(`There are ${count} measurements and ${names.length} datatypes`);
  return names.map(
    (name) =>
      dataTypeNamed(name) ??
      refuse(`${quoted(name)} is not a data type. Give one of ${DATA_TYPES.join(", ")}`),
  );
}

/** Undefined when all are null. Only TEXT holds values of several kinds. */
function guessType(literals: readonly Literal[]): DataType | undefined {
  const values = literals.filter(({ kind }) => kind !== "null");
  if (values.length === 0) return undefined;
  const [{ kind }] = values;
  if (kind === "string" || values.some((it) => it.kind !== kind)) return "TEXT";
  if (kind === "decimal") return guessNumberType(values.map(({ text }) => text));
  return kind === "blob" ? "BLOB" : "BOOLEAN";
}

function readingOfDevice(device: string, object: ReadingObject, rules: ReadingRules): Reading {
  const names = textsOf(object.get("measurements"), "measurements").map(measurementName);
  if (names.length > COLUMNS_MAX) refuse(`A reading has at most ${COLUMNS_MAX} measurements`);
  const types = declaredTypes(object, names.length);
  const [times, members] = timedRows(object, rules.now);
  const rows = members.map((row) => {
    if (!Array.isArray(row)) refuse('With "timestamps", "values" has an array for each of them');
    if (row.length !== names.length) {
      refuse(`There are ${names.length} measurements and ${row.length} values`);
    }
    return row.map((it, at) =>
      isLiteral(it)
        ? rules.interpret(it)
        : refuse(`The value of ${quoted(names[at])} must be a number, a string, a boolean or null`),
    );
  });
  const columns: ReadingColumn[] = [];
  const kept: number[] = [];
  for (const [at, name] of names.entries()) {
    const type = types?.[at] ?? guessType(rows.map((row) => row[at]));
    if (type === undefined) continue;
    columns.push({ name, type, category: "FIELD", isGuessed: types === undefined });
    kept.push(at);
  }
  return {
    target: { model: "tree", device, aligned: rules.aligned ?? false },
    columns,
    times,
    rows: kept.length === names.length ? rows : rows.map((row) => kept.map((at) => row[at])),
  };
}

export function readingOf(object: ReadingObject, rules: ReadingRules): Reading {
  for (const key of rules.isStrict ? object.keys() : []) {
    if (KEYS.includes(key)) continue;
    refuse(`${quoted(key)} is not a key of a reading. The keys are ${KEYS.join(", ")}`);
  }
  const path = object.get("device");
  if (!isLiteral(path) || path.kind !== "string") {
    refuse('A reading needs "device", a path such as "root.farm.p1"');
  }
  const device = deviceName(path.text);
  try {
    return readingOfDevice(device, object, rules);
  } catch (error) {
    if (!(error instanceof HeadraceError)) throw error;
    fail(error.code, `In the reading of ${quoted(device)}: ${error.message}`, { device });
  }
}

/** Whether a body of `/v1/write` holds readings. One of tablets has no other key than `tablets`. */
export function holdsReadings(bytes: Uint8Array): boolean {
  const scanner = new JsonScanner(bytes);
  if (scanner.peek() === OPEN_ARRAY) {
    scanner.at++;
    if (scanner.peek() !== OPEN_OBJECT) return false;
  }
  return scanner.peek() === OPEN_OBJECT && KEYS.includes(scanner.firstKey("the request") ?? "");
}

export interface PlainOptions {
  /** With "infer", a string is the number, boolean or null that it spells, as in IoTDB's string records. */
  readonly strings?: "text" | "infer";
  readonly aligned?: boolean;
}

/** JSON has no such numbers, so they come as strings, and must not make a series of text. */
function withNonFinite(literal: Literal): Literal {
  return /^(NaN|-?Infinity)$/.test(literal.text) ? { ...literal, kind: "decimal" } : literal;
}

/** The readings of a request. Those without a time get `now`. */
export function parsePlainReadings(
  bytes: Uint8Array,
  now: bigint,
  { strings, aligned }: PlainOptions = {},
): Reading[] {
  if (bytes.length > READINGS_BYTES_MAX) {
    fail(
      "TOO_LARGE",
      `Plain readings have at most ${READINGS_BYTES_MAX / MIB} MiB. Send fewer, or send tablets.`,
    );
  }
  const interpret: ReadingRules["interpret"] = strings === "infer" ? spelledValue : withNonFinite;
  const untimed = new Set<string>();
  return readObjects(bytes).map((object) => {
    const reading = readingOf(object, { isStrict: true, interpret, aligned, now });
    const { target, columns } = reading;
    const hasTime = (given(object, "timestamp") ?? given(object, "timestamps")) !== undefined;
    if (hasTime || target.model !== "tree") return reading;
    for (const path of new Set(columns.map(({ name }) => `${target.device}.${name}`))) {
      if (untimed.has(path)) {
        refuse(
          `Two readings of ${quoted(path)} have no "timestamp", so one would replace the other`,
        );
      }
      untimed.add(path);
    }
    return reading;
  });
}
