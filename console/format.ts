const EXACT = new Intl.NumberFormat("en");
const RATE = new Intl.NumberFormat("en", { maximumFractionDigits: 1 });
const BYTE_UNITS = ["B", "KiB", "MiB", "GiB", "TiB"];

/** Every digit, since people compare counts. */
export function count(value: number | bigint): string {
  return EXACT.format(value);
}

export function plural(value: number, noun: string, nouns = `${noun}s`): string {
  return `${count(value)} ${value === 1 ? noun : nouns}`;
}

/** Something that happens is never shown as 0. */
export function rate(perSecond: number): string {
  return perSecond > 0 && perSecond < 0.05 ? "< 0.1" : RATE.format(perSecond);
}

export function bytes(size: number): string {
  const power = Math.min(Math.floor(Math.log2(Math.max(size, 1)) / 10), BYTE_UNITS.length - 1);
  return `${(size / 1024 ** power).toFixed(power > 0 ? 1 : 0)} ${BYTE_UNITS[power]}`;
}

export function sum<T>(items: readonly T[], of: (item: T) => number): number {
  return items.reduce((total, item) => total + of(item), 0);
}

export function duration(seconds: number): string {
  if (seconds < 90) return `${Math.ceil(seconds)} s`;
  return seconds < 5400
    ? `${Math.round(seconds / 60)} min`
    : `${count(Math.round(seconds / 3600))} h`;
}

/** The first few, and how many more there are. */
export function some(names: readonly string[], shown = 3): string {
  const rest = names.length - shown;
  return names.slice(0, shown).join(", ") + (rest > 0 ? ` and ${count(rest)} more` : "");
}

/** Puts "site2" before "site10". */
export const compareNames: (a: string, b: string) => number = new Intl.Collator("en", {
  numeric: true,
}).compare;
