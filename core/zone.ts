import { fail, quoted } from "./errors.ts";

// A zone is an offset such as +08:00 or an IANA name such as Europe/Oslo.

export const DAY_SECONDS = 86_400;
const OFFSET = /^(?:(?:UTC|GMT)(?=.\d))?([+-])(\d\d?)(?::?([0-5]\d))?$/i;
const OFFSET_SECONDS_MAX = 18 * 3600;

/** Seconds east of UTC, or null when `text` is not an offset. */
export function parseOffset(text: string): number | null {
  if (text === "Z" || text === "z" || text === "UTC") return 0;
  const match = OFFSET.exec(text);
  if (!match) return null;
  const seconds = Number(match[2]) * 3600 + Number(match[3] ?? 0) * 60;
  if (seconds > OFFSET_SECONDS_MAX) return null;
  return match[1] === "-" ? -seconds : seconds;
}

/** Making a formatter costs far more than using it, and a file's or a query's rows share one zone. */
let lastZone: { name: string; format: Intl.DateTimeFormat } | undefined;

function formatterOf(zone: string): Intl.DateTimeFormat {
  if (lastZone?.name === zone) return lastZone.format;
  try {
    const format = new Intl.DateTimeFormat("en-US", { timeZone: zone, timeZoneName: "longOffset" });
    lastZone = { name: zone, format };
    return format;
  } catch {
    fail(
      "INVALID_REQUEST",
      `${quoted(zone)} is not a time zone. Give an offset such as +08:00 or a name such as Europe/Oslo.`,
    );
  }
}

export function isZone(zone: string): boolean {
  try {
    return Boolean(checkZone(zone));
  } catch {
    return false;
  }
}

export function checkZone(zone: string): string {
  if (parseOffset(zone) === null) formatterOf(zone);
  return zone;
}

function lookUpOffset(zone: string, epochSeconds: number): number {
  const match = /GMT(\D)(\d+):(\d+)(?::(\d+))?/.exec(formatterOf(zone).format(epochSeconds * 1000));
  if (!match) return 0;
  const seconds = Number(match[2]) * 3600 + Number(match[3]) * 60 + Number(match[4] ?? 0);
  return match[1] === "+" ? seconds : -seconds;
}

/** The latest day that was asked about. Its offset is null if the zone changed it on that day. */
let lastDay: { zone: string; day: number; offset: number | null } | undefined;

/** Seconds east of UTC at an instant. */
export function offsetAt(zone: string, epochSeconds: number): number {
  const day = Math.floor(epochSeconds / DAY_SECONDS);
  if (lastDay?.day !== day || lastDay.zone !== zone) {
    const [first, last] = [day * DAY_SECONDS, (day + 1) * DAY_SECONDS - 1].map(
      (second) => parseOffset(zone) ?? lookUpOffset(zone, second),
    );
    lastDay = { zone, day, offset: first === last ? first : null };
  }
  return lastDay.offset ?? lookUpOffset(zone, epochSeconds);
}

/** As in Java: a clock time that a zone repeats or skips takes the offset from before the change. */
export function offsetOfClockTime(zone: string, clockSeconds: number): number {
  const fixed = parseOffset(zone);
  if (fixed !== null) return fixed;
  const before = lookUpOffset(zone, clockSeconds - DAY_SECONDS);
  if (lookUpOffset(zone, clockSeconds - before) === before) return before;
  const after = lookUpOffset(zone, clockSeconds + DAY_SECONDS);
  return lookUpOffset(zone, clockSeconds - after) === after ? after : before;
}
