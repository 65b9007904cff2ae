/** Keeps what a build made on disk, until one of the files that went into it changes. */
import { createHash, randomUUID } from "node:crypto";
import { mkdirSync, readFileSync, renameSync, statSync, writeFileSync } from "node:fs";
import { join, resolve } from "node:path";
import { PROJECT_DIR } from "./config.ts";

const CACHE_DIR = join(PROJECT_DIR, ".cache", "builds");
/** File systems may stamp a change this much earlier than the clock says. */
const FILE_TIME_SLACK_MS = 50;

export interface Built<Output> {
  /** Plain JSON. */
  readonly output: Output;
  readonly inputs: readonly string[];
}

export async function cachedBuild<Output>(
  key: string,
  build: () => Promise<Built<Output>>,
): Promise<Built<Output>> {
  const file = join(CACHE_DIR, `${createHash("sha256").update(key).digest("hex")}.json`);
  const cached = readCache<Output>(file);
  if (cached !== null) return cached;
  const startedAt = Date.now();
  const built = await build();
  writeCache(file, built, startedAt);
  return built;
}

function digestOf(inputs: readonly string[]): string {
  const hash = createHash("sha256");
  for (const input of inputs) hash.update(input).update(readFileSync(resolve(PROJECT_DIR, input)));
  return hash.digest("hex");
}

function readCache<Output>(file: string): Built<Output> | null {
  try {
    const cached: Built<Output> & { digest: string } = JSON.parse(readFileSync(file, "utf8"));
    return digestOf(cached.inputs) === cached.digest ? cached : null;
  } catch {
    return null; // Never built, or an input is gone.
  }
}

function writeCache(file: string, built: Built<unknown>, startedAt: number): void {
  try {
    const cached = { ...built, digest: digestOf(built.inputs) };
    // A file saved during the build would pair its new digest with its old code.
    const isFresh = (input: string): boolean =>
      statSync(resolve(PROJECT_DIR, input)).ctimeMs > startedAt - FILE_TIME_SLACK_MS;
    if (built.inputs.some(isFresh)) return;
    mkdirSync(CACHE_DIR, { recursive: true });
    // Renamed into place, so that a concurrent reader sees a whole build or none.
    const draft = `${file}.${randomUUID()}`;
    writeFileSync(draft, JSON.stringify(cached));
    renameSync(draft, file);
  } catch {
    // A read-only installation builds at every start.
  }
}
