import { type Precision, TIME_MAX, TIME_MIN } from "./time.ts";
import { offsetOfClockTime, parseOffset } from "./zone.ts";

const FRACTION_DIGITS: Record<Precision, number> = { ms: 3, us: 6, ns: 9 };
/** The years that IoTDB's DATE allows. */
const DATE_YEAR_MIN = 1000;
const DATE_YEAR_MAX = 9999;
/** 0000-01-01 and 10000-01-01: the instants that have a four-digit year lie between. */
const FIRST_SECOND = -62_167_219_200n;
const END_SECOND = 253_402_300_800n;

const DAY = String.raw`(\d{4})([-/.])(\d{1,2})\2(\d{1,2})`;
const CLOCK = String.raw`[T ](\d{1,2}):(\d\d)(?::(\d\d)(?:\.(\d{1,9}))?)?`;
const DATE = new RegExp(`^${DAY}$`);
const INSTANT = new RegExp(String.raw`^${DAY}(?:${CLOCK} ?(Z|[+-][\d:]{2,5})?)?$`, "i");

function isDay(year: number, month: number, day: number): boolean {
  if (month < 1 || month > 12 || day < 1) return false;
  if (month !== 2) return day <= 30 + ((month + (month >> 3)) & 1);
  return day <= (year % 4 === 0 && (year % 100 !== 0 || year % 400 === 0) ? 29 : 28);
}

/**
 * An ISO date or date-time as ticks, or null when it is malformed, impossible or beyond 64 bits.
 * `zone`, an offset or an IANA name, applies when the text has no offset of its own. Digits finer
 * than `precision` are cut, as IoTDB cuts them.
 */
export function parseInstant(text: string, precision: Precision, zone = "UTC"): bigint | null {
  const match = INSTANT.exec(text);
  if (!match) return null;
  const [year, , month, day, hour, minute, second] = match.slice(1, 8).map((n) => Number(n ?? 0));
  if (!isDay(year, month, day) || hour > 23 || minute > 59 || second > 59) return null;
  const midnight = new Date(0).setUTCFullYear(year, month - 1, day) / 1000;
  const clockSeconds = midnight + hour * 3600 + minute * 60 + second;
  const offset = match[9] ? parseOffset(match[9]) : offsetOfClockTime(zone, clockSeconds);
  if (offset === null) return null;
  const digits = FRACTION_DIGITS[precision];
  const fraction = BigInt((match[8] ?? "").padEnd(digits, "0").slice(0, digits));
  const time = BigInt(clockSeconds - offset) * 10n ** BigInt(digits) + fraction;
  return time < TIME_MIN || time > TIME_MAX ? null : time;
}

/** ISO 8601 in UTC with every digit. A time with no four-digit year is spelled as its integer. */
export function formatInstant(time: bigint, precision: Precision): string {
  const digits = FRACTION_DIGITS[precision];
  const perSecond = 10n ** BigInt(digits);
  const fraction = ((time % perSecond) + perSecond) % perSecond;
  const seconds = (time - fraction) / perSecond;
  if (seconds < FIRST_SECOND || seconds >= END_SECOND) return time.toString();
  const clock = new Date(Number(seconds) * 1000).toISOString().slice(0, 19);
  return `${clock}.${fraction.toString().padStart(digits, "0")}Z`;
}

/** Whether the integer yyyymmdd is a day that a DATE can hold. */
export function isDate(date: number): boolean {
  const year = Math.floor(date / 10_000);
  if (!Number.isInteger(date) || year < DATE_YEAR_MIN || year > DATE_YEAR_MAX) return false;
  return isDay(year, Math.floor(date / 100) % 100, date % 100);
}

/** `yyyy-MM-dd` as the integer yyyymmdd, or null. */
export function parseDate(text: string): number | null {
  const match = DATE.exec(text);
  if (!match) return null;
  const date = Number(match[1]) * 10_000 + Number(match[3]) * 100 + Number(match[4]);
  return isDate(date) ? date : null;
}

export function formatDate(date: number): string {
  const digits = String(date).padStart(8, "0");
  return `${digits.slice(0, -4)}-${digits.slice(-4, -2)}-${digits.slice(-2)}`;
}
