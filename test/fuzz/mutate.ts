/** Seeded damage to valid input: to its bytes, to its words, or to one value of its JSON. */
import { type Random, seeded } from "../unit/tsfile/samples.ts";

export const SEED = Number(process.env.FUZZ_SEED ?? 1);
/** How many times the cases of `npm test` to run. */
export const SCALE = Number(process.env.FUZZ_SCALE ?? 1);

/** The same for a target's case whatever else runs, so a failure can be replayed alone. */
export function randomFor(round: number): Random {
  const random = seeded(Math.imul(SEED, 0x9e3779b1) ^ Math.imul(round + 1, 0x85ebca6b));
  random(2);
  return random;
}

/** Picks the first of everything and damages nothing, to show that a target's sample is valid. */
export const UNDAMAGED: Random = () => 0;

export function pick<T>(random: Random, items: readonly T[]): T {
  return items[random(items.length)];
}

const NUMBERS = `0 -0 -1 1 0.5 255 256 10001 2147483647 2147483648 -2147483649 4294967296
  9007199254740991 9007199254740993 9223372036854775807 9223372036854775808 -9223372036854775808
  -9223372036854775809 99999999999999999999999 1e308 1e999 1e-999 1e999999999`.split(/\s+/);
const WORDS = [
  ...NUMBERS,
  ..."()[]{}\"'`\\,;:=.*%_$?|#-+/ \t\r\n\0",
  ...`NaN Infinity null true ** root time __proto__ constructor toString é 😀 \ud800 \ufeff İ \\u0000
    \\ud800 0000-00-00 9999-12-31T23:59:60 +275760-09-13 2026-02-30 {1000} -- /*`.split(/[ \n]+/),
  "x".repeat(256),
  "x".repeat(3000),
];
const BYTES = [0, 1, 2, 0x10, 0x7f, 0x80, 0xfe, 0xff];
const REPEATS = [2, 3, 70, 1100];

export function mutateText(random: Random, text: string, others: readonly string[] = []): string {
  if (random === UNDAMAGED) return text;
  const wordsOf = (it: string): string[] => it.match(/[\w]+|[^\w]/gsu) ?? [""];
  const words = wordsOf(text);
  for (let edits = 1 + random(2); edits > 0; edits--) {
    const at = random(words.length + 1);
    const numbers = words.flatMap((word, index) => (/^\d+$/.test(word) ? index : []));
    const borrowed = wordsOf(pick(random, [text, ...others]));
    const from = random(borrowed.length);
    const run = words.slice(at, at + 1 + random(6)).join("");
    pick(random, [
      () => words.splice(at, 1 + random(3)),
      () => words.splice(at, random(2), pick(random, WORDS)),
      () => words.splice(at, random(4), ...borrowed.slice(from, from + 1 + random(6))),
      () => words.splice(pick(random, numbers) ?? at, 1, pick(random, NUMBERS)),
      () => words.splice(at, 0, run.slice(0, 40).repeat(pick(random, REPEATS))),
    ])();
  }
  return words.join("");
}

export function mutateBytes(random: Random, original: Uint8Array): Uint8Array {
  if (random === UNDAMAGED) return original;
  let bytes = Buffer.from(original);
  for (let edits = 1 + random(3); edits > 0 && bytes.length > 0; edits--) {
    const at = random(bytes.length);
    const end = Math.min(bytes.length, at + pick(random, [1, 1, 2, 4, 8]));
    const edit = random(10);
    if (edit === 0) bytes = Buffer.concat([bytes.subarray(0, at), bytes.subarray(end)]);
    else if (edit === 1) bytes = Buffer.concat([bytes.subarray(0, end), bytes.subarray(at)]);
    else if (edit === 2) bytes = bytes.subarray(0, at);
    else if (edit < 6) bytes.fill(pick(random, BYTES), at, end);
    else bytes[at] ^= 1 << random(8);
  }
  return new Uint8Array(bytes);
}

/** A copy with one value changed. Whatever is frozen stays as it is. */
export function mutateValue(random: Random, value: unknown): unknown {
  if (random === UNDAMAGED) return value;
  if (typeof value === "string" && random(4) > 0)
    return random(2) ? mutateText(random, value) : pick(random, WORDS);
  if (typeof value === "number" && random(4) > 0) {
    const number = pick(random, NUMBERS);
    return /^-?\d+$/.test(number) ? BigInt(number) : Number(number);
  }
  const entries = typeof value === "object" && value !== null ? Object.entries(value) : [];
  const changeable = entries.filter(
    ([, it]) => typeof it !== "object" || !it || !Object.isFrozen(it),
  );
  if (changeable.length === 0 || random(20) === 0)
    return pick(random, [null, true, 0, "", [], [null], [[]], {}]);
  const entry = pick(random, changeable);
  const [key, inner] = entry;
  const edit = random(12);
  let replacement = [[key, mutateValue(random, inner)]];
  if (edit === 0) replacement = [];
  if (edit === 1) replacement = [entry, [pick(random, WORDS), inner]];
  const changed = entries.flatMap((it) => (it === entry ? replacement : [it]));
  return Array.isArray(value) ? changed.map(([, it]) => it) : Object.fromEntries(changed);
}
