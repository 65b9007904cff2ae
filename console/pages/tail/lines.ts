/** What a tail shows, the latest first. Wherever rows are missing between two lines, a line says so. */
import { type Message, type Row, rowsOf } from "../../delivery/message.ts";
import { plural } from "../../format.ts";

export const LINES_KEPT = 200;

export type Line = { readonly key: number } & (Row | { readonly gap: string });

export interface TailReply {
  readonly messages: readonly Message[];
  readonly missed: number;
  /** The page has given up reading on from it, and goes on at the present. */
  readonly skipsAhead: boolean;
}

export interface Lines {
  readonly lines: readonly Line[];
  /** Rows that have arrived, whether or not they matched. */
  readonly seen: number;
  /** How often writes were passed over unseen. */
  readonly skips: number;
  /** The filter that the latest lines were taken under. */
  readonly filter: string;
}

export const NO_LINES: Lines = { lines: [], seen: 0, skips: 0, filter: "" };

export function matcherOf(filter: string): (row: Row) => boolean {
  const words = filter.toLowerCase().split(/\s+/).filter(Boolean);
  return ({ target, values }) =>
    words.every((word) => `${target} ${values}`.toLowerCase().includes(word));
}

/** The filter applies as rows arrive, so that a rare device is not pushed out by the others. */
export function withReply(
  before: Lines,
  { messages, missed, skipsAhead }: TailReply,
  filter: string,
): Lines {
  const rows = messages.flatMap(rowsOf);
  const gapIf = (isSo: boolean, gap: string): { gap: string }[] => (isSo ? [{ gap }] : []);
  const wasFiltered = before.filter !== "" && before.filter !== filter && before.seen > 0;
  const news = [
    ...gapIf(wasFiltered, `Below, only rows that matched "${before.filter}" were kept.`),
    ...gapIf(
      missed > 0,
      `Skipped ${plural(missed, "log entry", "log entries")}: the log no longer had them.`,
    ),
    ...rows.filter(matcherOf(filter)).slice(-LINES_KEPT),
    ...gapIf(skipsAhead, "Skipped ahead to the present: writes came faster than this page reads."),
  ];
  const lastKey = before.lines[0]?.key ?? 0;
  const keyed = news.map((line, at) => ({ ...line, key: lastKey + 1 + at }));
  const isRepeat = (line: Line, above: Line | undefined): boolean =>
    "gap" in line && above !== undefined && "gap" in above && line.gap === above.gap;
  return {
    lines: [...keyed.reverse(), ...before.lines]
      .filter((line, at, all) => !isRepeat(line, all[at - 1]))
      .slice(0, LINES_KEPT),
    seen: before.seen + rows.length,
    skips: before.skips + Number(missed > 0) + Number(skipsAhead),
    filter,
  };
}
