/** The constants of both dialects, drawn so that they meet a dataset's values. */
import {
  BURST_MINUTES,
  BURSTS,
  type Dataset,
  type Device,
  type Field,
  finalRows,
  MINUTE_MS,
  quoted,
  WORDS,
} from "./dataset.ts";
import type { Context, Grammar, Rule } from "./grammar.ts";

export const ZONES = ["UTC", "Asia/Shanghai", "Europe/Berlin", "America/New_York", "+05:30"];
const UNIT_MS: Record<string, number> = {
  ms: 1,
  s: 1000,
  m: MINUTE_MS,
  h: 3_600_000,
  d: 86_400_000,
  w: 604_800_000,
};

function durations(...texts: string[]): Rule[] {
  return texts.map((text) => {
    const terms = Array.from(
      text.matchAll(/(\d+)([a-z]+)/g),
      ([, count, unit]) => Number(count) * UNIT_MS[unit],
    );
    return [text, String(terms.reduce((sum, term) => sum + term))];
  });
}

function localText(time: number, zone: string): string {
  const offset = /^\+(\d\d):(\d\d)$/.exec(zone);
  const shifted = time + (offset ? (Number(offset[1]) * 60 + Number(offset[2])) * MINUTE_MS : 0);
  // Swedish dates are written as ISO 8601 has them.
  const text = new Date(shifted).toLocaleString("sv-SE", { timeZone: offset ? "UTC" : zone });
  return time % 1000 === 0 ? text : `${text}.${String(time % 1000).padStart(3, "0")}`;
}

/** One instant, as an integer, with an offset, or as the session's clock shows it. */
function timeText(time: number, { random, zone }: Context): string {
  const local = localText(time, zone);
  return random.pick([
    String(time),
    String(time),
    `${localText(time, "+05:30").replace(" ", "T")}+05:30`,
    local,
    local.replace(" ", "T"),
  ]);
}

/** `mode` may answer with any of the values that tie, so it is asked only where none do. */
function modesOf(dataset: Dataset, countsNulls: boolean): (Device & { field: Field })[] {
  const devices = dataset.devices.filter(({ table, id }) => table === "m" && id !== null);
  return devices.flatMap((device) => {
    const rows = finalRows(dataset, device);
    const hasOneMode = (field: Field): boolean => {
      const counts = new Map<string | undefined, number>();
      for (const { values } of rows)
        counts.set(values[field], (counts.get(values[field]) ?? 0) + 1);
      if (!countsNulls) counts.delete(undefined);
      const [first, second] = [...counts.values()].sort((a, b) => b - a);
      return first !== second;
    };
    return device.fields.filter(hasOneMode).map((field) => ({ field, ...device }));
  });
}

export function literalsOf(dataset: Dataset): Grammar {
  const { instants } = dataset;
  const burst = ({ random }: Context): number[] => {
    const start = random.pick(BURSTS) + (random.below(10) - 4) * 10 * MINUTE_MS;
    return [start, start + (BURST_MINUTES / 2 + random.below(30) * 5) * MINUTE_MS];
  };
  const season = ({ random }: Context): number[] => [
    random.pick(BURSTS.slice(0, 3)) + (random.below(12) - 8) * 60 * MINUTE_MS,
    random.pick(BURSTS.slice(4)) + random.below(300) * MINUTE_MS,
  ];
  const span =
    (endsOf: (context: Context) => number[], ...forms: string[]) =>
    (context: Context): Rule => {
      const [ends, form] = [endsOf(context), context.random.pick(forms)];
      const filled = (text: (time: number) => string): string =>
        form.replace(/\$(\d)/g, (_, at) => text(ends[at]));
      return [filled((time) => timeText(time, context)), filled(String)];
    };
  const conditions = [
    "time >= $0 AND time < $1",
    "time > $0 AND time <= $1",
    "time BETWEEN $0 AND $1",
  ];
  const ranges = ["[$0, $1)", "[$0, $1)", "($0, $1]"];
  return {
    count: ["1", "2", "3", "5", "7", "12"],
    integer: ["0", "{count}", "{count}", "-{count}"],
    decimal: ["0.5", "2.5", "0.1", "-1.25", "10.0", "17.35"].map((text) => [
      text,
      `(${text}::DOUBLE)`,
    ]),
    constant: ["{integer}", "{decimal}"],
    bigConstant: [
      "9223372036854775807",
      "9223372036854775806",
      "-9223372036854775807",
      "9007199254740993",
      "9007199254740992",
      "2147483648",
    ],
    word: WORDS.map(quoted),
    piece: ["'p'", "'um'", "'a'", "'e'", "' '", "'ö'", "'2'"],
    likePattern: ["'p%'", "'%e'", "'_ump'", "'%a%'", "'%'", "'__'", "'gr__e'", "'%.%'"],
    regex: ["'p.*'", "'^[a-z]+$'", "'[0-9]+'", "'.*(ump|alv).*'", "'a'"],
    compare: ["=", "!=", "<>", "<", "<=", ">", ">="],
    direction: ["", " ASC", " DESC", " DESC"],
    sorting: ["{direction}", "{direction}", "{direction} NULLS {FIRST|LAST}"],
    page: ["LIMIT {count}", "LIMIT {count} OFFSET {count}", "LIMIT 40"],
    minutes: durations("10m", "15m", "25m", "1h", "90m", "420s", "600000ms"),
    days: durations("1d", "2d", "1w", "36h", "10d"),
    months: ["1mo", "1mo", "2mo", "3mo", "1y"].map((text) => [text, null]),
    instant: span(({ random }) => [random.pick(instants)], "$0"),
    inBurst: span(burst, ...conditions),
    inSeason: span(season, ...conditions),
    burst: span(burst, ...ranges),
    season: span(season, ...ranges),
    tableMode: modesOf(dataset, true).map(({ field, id }) => [
      `mode(${field}) FROM m WHERE id = ${quoted(id)}`,
      null,
    ]),
    treeMode: modesOf(dataset, false).map(
      ({ field, path }) => `mode(${field}) FROM {root}.${path}`,
    ),
  };
}
