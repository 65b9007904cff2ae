import type { Model } from "../../core/tablet.ts";
import { DIALECTS, names } from "./client.ts";
import { type Load, type LoadOptions, useLoad } from "./load.ts";

export interface Database {
  readonly model: Model;
  readonly name: string;
}

export async function listDatabases(signal: AbortSignal): Promise<Database[]> {
  const lists = DIALECTS.map(async (model) =>
    (await names(model, "SHOW DATABASES", signal))
      .filter((name) => name !== "information_schema")
      .map((name) => ({ model, name })),
  );
  return (await Promise.all(lists)).flat();
}

/** Those of both models that the user may see. */
export function useDatabases(options?: LoadOptions): Load<Database[]> {
  return useLoad(["databases"], listDatabases, options);
}
