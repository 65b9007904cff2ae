/** The one time zone in which every time is shown and typed. The browser remembers the choice. */
import { useMemo } from "react";
import { parseInstant } from "../core/calendar.ts";
import type { Clock } from "../core/local-time.ts";
import { isZone } from "../core/zone.ts";
import { useSession } from "./api/session.ts";
import { timeText } from "./result/cells.ts";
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
  /** With the deployment's precision. */
  readonly clock: Clock;
  /** A point's time with every digit: `2026-03-01 14:05:09.250`. */
  instant(ticks: bigint): string;
  /** A time of the service's own clock, to the second. */
  moment(epochMs: number): string;
  /** What a person has typed, as ticks. Null if it is no time. */
  parse(text: string): bigint | null;
}

export function useZone(): Zone {
  const name = useStore(chosen);
  const { precision } = useSession();
  return useMemo(
    () => ({
      name,
      clock: { precision, zone: name },
      instant: (ticks) => timeText(ticks, { precision, zone: name }),
      moment: (epochMs) =>
        timeText(BigInt(Math.floor(epochMs)), { precision: "ms", zone: name }).split(".")[0],
      parse: (text) => parseInstant(text.trim(), precision, name),
    }),
    [name, precision],
  );
}
