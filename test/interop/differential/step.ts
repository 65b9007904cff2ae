import type { Auth } from "../../support/client.ts";

export interface Difference {
  /** The first cell of its row in docs/reference/iotdb-compatibility.md. */
  matter: string;
  /** What each side answers: a code, or "rows" for a result, or "html" for an error page. */
  iotdb: Answer;
  headrace: Answer;
}

export type Answer = number | "rows" | "html";

/** One request of the script. */
export interface Step {
  /** The route and the statement, or the route and a label. Unique in the script. */
  name: string;
  path: string;
  /** A string is sent as it is; without a body the request is a GET. */
  body?: unknown;
  auth?: Auth;
  /** IoTDB lists what a wildcard matches in the order of a hash table, so both sides are sorted. */
  unordered?: "rows" | "columns";
  difference?: Difference;
}

type Version = "v1" | "v2" | "table/v1";

export const TABLE_DATABASE = "diffarm";

function statement(version: Version, route: string, sql: string, more: object): Step {
  const suffix = Object.keys(more).length > 0 ? ` ${JSON.stringify(more)}` : "";
  const database = version === "table/v1" ? { database: TABLE_DATABASE } : {};
  return {
    name: `${version} ${route}: ${sql}${suffix}`,
    path: `/rest/${version}/${route}`,
    body: { sql, ...database, ...more },
  };
}

function routesOf(version: Version) {
  return {
    query: (sql: string, more = {}) => statement(version, "query", sql, more),
    run: (sql: string, more = {}) => statement(version, "nonQuery", sql, more),
    post: (route: string, label: string, body: unknown): Step => ({
      name: `${version} ${route}: ${label}`,
      path: `/rest/${version}/${route}`,
      body,
    }),
  };
}

export const v1 = routesOf("v1");
export const v2 = routesOf("v2");
export const table = routesOf("table/v1");

/** The same request at another point of the script. */
export function after(event: string, step: Step): Step {
  return { ...step, name: `${step.name} (after ${event})` };
}

export function as(user: string, password: string, step: Step): Step {
  return { ...step, name: `${step.name} (as ${user})`, auth: { user, password } };
}

export function unordered(what: Step["unordered"], step: Step): Step {
  return { ...step, unordered: what };
}

export function differs(matter: string, iotdb: Answer, headrace: Answer, step: Step): Step {
  return { ...step, difference: { matter, iotdb, headrace } };
}
