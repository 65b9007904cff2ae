/** The one time zone in which every time is shown and typed. The browser remembers the choice. */
import { useMemo } from "react";
import { formatInstant, parseInstant } from "../core/calendar.ts";
import { type Precision, TICKS_PER_MS } from "../core/time.ts";
import { isZone, offsetAt } from "../core/zone.ts";
import { useSession } from "./api/session.ts";
import { createStore, useStore } from "./store.ts";

const STORAGE_KEY = "headrace.zone";

export const BROWSER_ZONE: string = Intl.DateTimeFormat().resolvedOptions().timeZone;

function storedZone(): string {
  const stored = localStorage.getItem(STORAGE_KEY);
  return [stored, BROWSER_ZONE].find((zone) => zone && isZone(zone)) ?? "UTC";
}

const chosen = createStore(storedZone());
// Another tab has chosen.
addEventListener("storage", () => chosen.set(storedZone()));

export function chooseZone(zone: string): void {
  localStorage.setItem(STORAGE_KEY, zone);
  chosen.set(zone);
}

export interface Zone {
  /** An IANA name, as the service's `timezone` and `Intl` take it. */
  readonly name: string;
  /** A point's time with every digit: `2026-03-01 14:05:09.250`. */
  instant(ticks: bigint): string;
  /** A time of the service's own clock, to the second. */
  moment(epochMs: number): string;
  /** What a person has typed, as ticks. Null if it is no time. */
  parse(text: string): bigint | null;
}

function clockText(ticks: bigint, precision: Precision, zone: string): string {
  // A time with no four-digit year stays the integer that it is.
  if (!formatInstant(ticks, precision).endsWith("Z")) return ticks.toString();
  const ticksPerSecond = 1000n * TICKS_PER_MS[precision];
  const offset = offsetAt(zone, Number(ticks / ticksPerSecond));
  const shifted = formatInstant(ticks + BigInt(offset) * ticksPerSecond, precision);
  return shifted.endsWith("Z") ? shifted.replace("T", " ").slice(0, -1) : ticks.toString();
}

export function useZone(): Zone {
  const name = useStore(chosen);
  const { precision } = useSession();
  return useMemo(
    () => ({
      name,
      instant: (ticks) => clockText(ticks, precision, name),
      moment: (epochMs) => clockText(BigInt(Math.floor(epochMs)), "ms", name).split(".")[0],
      parse: (text) => parseInstant(text.trim(), precision, name),
    }),
    [name, precision],
  );
}
