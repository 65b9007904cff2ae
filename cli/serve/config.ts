/** What a local run needs of wrangler.toml, so that it has the same bindings as a deployment. */
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { parse } from "smol-toml";

export const PROJECT_DIR: string = fileURLToPath(new URL("../..", import.meta.url));

export interface WorkerConfig {
  name: string;
  account_id?: string;
  main: string;
  compatibility_date: string;
  compatibility_flags: string[];
  keep_names: boolean;
  minify?: boolean;
  rules: { type: string; globs: string[] }[];
  durable_objects: { bindings: { name: string; class_name: string }[] };
  migrations: { tag: string; new_sqlite_classes?: string[] }[];
  r2_buckets: { binding: string; bucket_name: string; jurisdiction?: string }[];
  d1_databases: { binding: string; database_name: string }[];
  vars?: Record<string, string>;
}

export function readWorkerConfig(): WorkerConfig {
  return parse(readFileSync(join(PROJECT_DIR, "wrangler.toml"), "utf8")) as unknown as WorkerConfig;
}

/** What the Worker must be told of its bindings, since it cannot ask them. */
export function bindingVariables({ r2_buckets }: WorkerConfig): Record<string, string> {
  const jurisdiction = r2_buckets.find(({ binding }) => binding === "FILES")?.jurisdiction;
  return jurisdiction ? { HEADRACE_FILES_JURISDICTION: jurisdiction } : {};
}
