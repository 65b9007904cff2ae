import { afterAll, beforeAll, expect } from "vitest";
import type { Auth, Client, Json } from "../../support/client.ts";
import { type Service, type ServiceOptions, startService } from "../../support/service.ts";

/** One service for the file or the `describe` that calls this. It must log no failure. */
export function useService(options?: ServiceOptions): () => Service {
  let service: Service | undefined;
  beforeAll(async () => {
    service = await startService(options);
  });
  afterAll(async () => {
    await service?.stop();
    expect(service?.logs.filter((line) => line.includes("failed")) ?? []).toEqual([]);
  });
  return () => service as Service;
}

/** A statement that succeeds with no rows, or one with its rows or its error's code. */
export type Line = string | [sql: string, outcome: Json[][] | string];

/** Runs statements in the table dialect when given a database, and otherwise in the tree dialect. */
export function sqlOn(client: Client, database?: string, auth?: Auth) {
  const dialect = database === undefined ? "tree" : "table";
  const outcome = async (sql: string): Promise<Json> => {
    const { body } = await client.request("POST", "/v1/sql", { dialect, database, sql }, { auth });
    return body.error?.code ?? body.rows;
  };
  const play = async (...lines: Line[]): Promise<void> => {
    for (const line of lines) {
      const [sql, expected] = typeof line === "string" ? [line, []] : line;
      expect(await outcome(sql), sql).toEqual(expected);
    }
  };
  return { outcome, play };
}
