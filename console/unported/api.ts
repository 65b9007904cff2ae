/** The service's replies as far as the console reads them, and the session that asks for them. */

import type { Headrace } from "../../clients/typescript/index.ts";
import type { Model } from "../../core/tablet.ts";
import type { Precision } from "../../core/time.ts";
import { client } from "../api/client.ts";
import { useSession as useIdentity } from "../api/session.ts";

export type Attributes = Readonly<Record<string, string>>;

export interface Identity {
  readonly user: string;
  readonly system: boolean;
  readonly security: boolean;
  readonly precision: Precision;
  readonly version: string;
}

export interface Session extends Identity {
  readonly client: Headrace;
}

export interface Region {
  readonly region: string;
  readonly database: string;
  readonly model: Model;
  readonly lastIndex: number;
  readonly hotBytes: number;
  readonly lastError: string | null;
}

export interface Pipe {
  readonly name: string;
  readonly dialect: Model;
  readonly creationTime: number;
  readonly state: "RUNNING" | "STOPPED";
  readonly source: Attributes;
  readonly processor: Attributes;
  readonly sink: Attributes;
  readonly remainingEvents: number;
  readonly parked: number;
  readonly lastError: string | null;
  readonly regions: readonly { readonly region: string }[];
}

export interface Subscription {
  readonly group: string;
  readonly topic: string;
  readonly ordered: boolean;
  readonly lagEntries: number;
  readonly parked: number;
  readonly regions: readonly {
    readonly region: string;
    readonly committedIndex: number;
    readonly lastIndex: number;
    readonly lagEntries: number;
    readonly inFlight: number;
    readonly consumers: readonly string[];
    readonly lastError: string | null;
  }[];
}

export interface Topic {
  readonly name: string;
  readonly dialect: Model;
  readonly attributes: Attributes;
}

export interface JsonTablet {
  readonly device?: string;
  readonly database?: string;
  readonly table?: string;
  readonly timestamps: readonly (number | bigint)[];
  readonly columns: readonly { readonly name: string; readonly values: readonly unknown[] }[];
}

export interface Message {
  readonly id: string;
  readonly tablets?: readonly JsonTablet[];
  readonly delete?: unknown;
  readonly sql?: string;
  readonly reason?: string;
}

export const DIALECTS: readonly Model[] = ["tree", "table"];

export function useSession(): Session {
  return { ...useIdentity(), client };
}

/** A path whose interpolated names each stay one segment. */
export function path(parts: TemplateStringsArray, ...names: string[]): string {
  const segments = names.map((name) => {
    // A browser resolves these however they are escaped, which would call another route.
    if (/^\.{0,2}$/.test(name)) throw new Error(`"${name}" cannot be used as a name here.`);
    return encodeURIComponent(name);
  });
  return String.raw(parts, ...segments);
}

export function pipePath({ name, dialect }: Pipe, action = ""): string {
  return `${path`/v1/pipes/${name}`}${action}?isTableModel=${dialect === "table"}`;
}

/** The list that `GET /v1/{name}` answers with, under that same name. */
export async function list<T>(client: Headrace, name: string, query = ""): Promise<T[]> {
  return (await client.request<Record<string, T[]>>("GET", `/v1/${name}${query}`))[name];
}

export async function listSubscriptions(client: Headrace): Promise<Subscription[]> {
  const groups = await list<{ subscriptions: Subscription[] }>(client, "groups");
  return groups.flatMap(({ subscriptions }) => subscriptions);
}

/** The first column of a SHOW or LIST statement. */
export async function names(client: Headrace, dialect: Model, sql: string): Promise<string[]> {
  return (await client.sql(sql, { dialect })).rows.map(([name]) => String(name));
}

export async function listDatabases(client: Headrace): Promise<{ model: Model; name: string }[]> {
  const lists = DIALECTS.map(async (model) =>
    (await names(client, model, "SHOW DATABASES"))
      .filter((name) => name !== "information_schema")
      .map((name) => ({ model, name })),
  );
  return (await Promise.all(lists)).flat();
}
