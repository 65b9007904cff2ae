/** What the parts of the maker share: the deployment, and the notes that they add to. */
import { ok } from "node:assert";
import type { Json } from "../support/client.ts";
import type { Recorder, Service } from "../support/service.ts";
import type { Exchange, Notes } from "./notes.ts";

export type Request = Omit<Exchange, "reply">;

export interface Scene {
  readonly service: Service;
  readonly receiver: Recorder;
  readonly notes: Notes;
}

export function sql(dialect: "tree" | "table", text: string, more: object = {}): Request {
  return { method: "POST", path: "/v1/sql", body: { dialect, sql: text, ...more } };
}

export function write(...tablets: unknown[]): Request {
  return { method: "POST", path: "/v1/write", body: { tablets } };
}

export function answered(request: Request, body?: unknown, status = 200): Exchange {
  return { ...request, reply: { status, body } };
}

/** The request with the reply that this release gives it now. */
export async function asAnswered({ service }: Scene, request: Request): Promise<Exchange> {
  const body = await service.ok(request.method, request.path, request.body, request.options);
  ok(body.rows?.length !== 0, "a query has rows to compare");
  return answered(request, body);
}

/** One INT32 series `v`, whose values are ten times its times unless given. */
export function readings(
  device: string,
  times: number[],
  values = times.map((it) => 10 * it),
): Json {
  return {
    model: "tree",
    device,
    timestamps: times,
    columns: [{ name: "v", type: "INT32", values }],
  };
}

export function pairs(attributes: Record<string, string>): string {
  return `(${Object.entries(attributes).map(([key, value]) => `'${key}'='${value}'`)})`;
}

export function without(all: readonly string[], gone: readonly string[]): string[] {
  return all.filter((it) => !gone.includes(it));
}
