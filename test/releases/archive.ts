/** A stopped deployment as one file, and the way to start it again at the moment that it stopped. */
import { mkdirSync, readdirSync, readFileSync, statSync, writeFileSync } from "node:fs";
import { dirname, join, sep } from "node:path";
import { brotliCompressSync, brotliDecompressSync, constants } from "node:zlib";
import { unzipSync, zipSync } from "fflate";
import { PROJECT_DIR } from "../../cli/serve/config.ts";
import { HarnessState } from "../support/harness-state.ts";
import { parseJson, stringifyJson } from "../support/json.ts";
import { type Recorder, type Service, startService } from "../support/service.ts";
import { type Notes, pointsOf } from "./notes.ts";

const FOLDER = join(PROJECT_DIR, "test/releases");
/** Compressed as a whole, since the objects' databases are much alike. */
const ENDING = ".zip.br";
const NOTES_FILE = "notes.json";
const CENTURY_MS = 100 * 365 * 86_400_000;

export const dataIn = (directory: string): string => join(directory, "data");
export const backupIn = (directory: string): string => join(directory, "backup");
export const archiveOf = (version: string): string => join(FOLDER, version + ENDING);

/** Oldest first. */
export function keptVersions(): string[] {
  return readdirSync(FOLDER)
    .flatMap((name) => (name.endsWith(ENDING) ? name.slice(0, -ENDING.length) : []))
    .sort(new Intl.Collator("en", { numeric: true }).compare);
}

export function startRelease(
  dataDir: string,
  vars: Notes["vars"],
  receiver: Recorder,
): Promise<Service> {
  const main = "test/releases/receiver.worker.ts";
  return startService({ main, dataDir, vars: { ...vars, HARNESS_RECEIVER: receiver.url } });
}

/** What the receiver has accepted from a pipe, in the form of a `Debt`. */
export function receivedFrom(receiver: Recorder, pipe: string): string[] {
  return receiver
    .accepted()
    .flatMap(({ path, body }) => (path === `/${pipe}` ? body.events : []))
    .flatMap(({ type, tablet }) => {
      if (type === "insert") return pointsOf([tablet]);
      return type === "delete" ? type : [];
    });
}

/**
 * Kills the deployment, and gives its time. Stored alarms follow the real clock, so they are put
 * a century off first: none may fire before `thaw` has set the Worker's clock.
 */
export async function freeze(service: Service): Promise<number> {
  await service.evict();
  await service.advanceClock(-CENTURY_MS);
  // The Worker's clock never runs backwards, so it has stood still.
  const stoppedAt = await service.now();
  await service.kill();
  return stoppedAt;
}

/** Sets the clock, and with it every alarm, to where it was, whatever today's date. */
export function thaw(service: Service, { stoppedAt }: Notes): Promise<void> {
  const { clockOffsetMs } = new HarnessState(service.dataDir);
  return service.advanceClock(stoppedAt - (Date.now() + clockOffsetMs));
}

export function pack(directory: string, notes: Notes): Uint8Array {
  writeFileSync(join(directory, NOTES_FILE), stringifyJson(notes));
  const files = readdirSync(directory, { recursive: true, encoding: "utf8" })
    // SQLite makes the index of its write-ahead log anew.
    .filter((name) => statSync(join(directory, name)).isFile() && !name.endsWith("-shm"))
    .sort()
    .map((name) => [name.replaceAll(sep, "/"), readFileSync(join(directory, name))]);
  const params = {
    [constants.BROTLI_PARAM_QUALITY]: 9,
    [constants.BROTLI_PARAM_LGWIN]: constants.BROTLI_MAX_WINDOW_BITS,
  };
  return brotliCompressSync(zipSync(Object.fromEntries(files), { level: 0 }), { params });
}

export function unpack(version: string, directory: string): Notes {
  const files = unzipSync(brotliDecompressSync(readFileSync(archiveOf(version))));
  for (const [name, bytes] of Object.entries(files)) {
    mkdirSync(dirname(join(directory, name)), { recursive: true });
    writeFileSync(join(directory, name), bytes);
  }
  return parseJson(readFileSync(join(directory, NOTES_FILE), "utf8")) as Notes;
}
