/** Cloudflare's list prices on Workers Paid, in US dollars, and a month's bill under them. */

export const MONTH_SECONDS = 30 * 86_400;

interface Price {
  readonly name: string;
  /** What the plan covers in a month. */
  readonly included: number;
  /** For each `per` beyond that. */
  readonly dollars: number;
  readonly per: number;
}

const PRICES = {
  plans: { name: "Workers Paid plan", included: 0, dollars: 5, per: 1 },
  workerRequests: { name: "Worker requests", included: 10e6, dollars: 0.3, per: 1e6 },
  workerCpuMs: { name: "Worker CPU, ms", included: 30e6, dollars: 0.02, per: 1e6 },
  logEvents: { name: "Log events", included: 20e6, dollars: 0.6, per: 1e6 },
  objectRequests: { name: "Object requests", included: 1e6, dollars: 0.15, per: 1e6 },
  objectGbSeconds: { name: "Object time, GB-s", included: 400e3, dollars: 12.5, per: 1e6 },
  rowsWritten: { name: "Rows written", included: 50e6, dollars: 1, per: 1e6 },
  rowsRead: { name: "Rows read", included: 25e9, dollars: 0.001, per: 1e6 },
  sqliteGb: { name: "SQLite, GB", included: 5, dollars: 0.2, per: 1 },
  r2Writes: { name: "R2 writes", included: 1e6, dollars: 4.5, per: 1e6 },
  r2Reads: { name: "R2 reads", included: 10e6, dollars: 0.36, per: 1e6 },
  r2Gb: { name: "R2, GB", included: 10, dollars: 0.015, per: 1 },
} satisfies Record<string, Price>;

export type Meter = keyof typeof PRICES;
export const METERS = Object.keys(PRICES) as Meter[];

/** What is used in a month. A meter that is absent stands at 0. */
export type Usage = Partial<Record<Meter, number>>;

export interface Bill {
  readonly dollars: number;
  readonly meters: readonly {
    readonly meter: Meter;
    readonly name: string;
    readonly used: number;
    readonly dollars: number;
  }[];
}

/** An object is billed for all of an isolate's memory while it is awake. */
export const OBJECT_GB = 0.128;
/** Incoming WebSocket messages that are billed as one request. */
export const MESSAGES_PER_REQUEST = 20;

export function addUsage(...parts: readonly Usage[]): Usage {
  const sum = (meter: Meter): number => parts.reduce((all, part) => all + (part[meter] ?? 0), 0);
  return Object.fromEntries(METERS.map((meter) => [meter, sum(meter)]));
}

export function scaleUsage(usage: Usage, factor: number): Usage {
  return Object.fromEntries(Object.entries(usage).map(([meter, used]) => [meter, used * factor]));
}

const toCents = (dollars: number): number => Math.round(100 * dollars) / 100;

/** For an account that runs nothing else, so that the plan's allowances are all for this. */
export function billFor(usage: Usage): Bill {
  const meters = METERS.map((meter) => {
    const { name, included, dollars, per } = PRICES[meter];
    const used = meter === "plans" ? 1 : (usage[meter] ?? 0);
    return { meter, name, used, dollars: toCents((Math.max(0, used - included) * dollars) / per) };
  });
  return { dollars: toCents(meters.reduce((sum, { dollars }) => sum + dollars, 0)), meters };
}
