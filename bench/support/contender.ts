/** What every system under test offers, and the measurement that they all go through. */
import { mkdtemp, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { type ServerOptions, startServer } from "../../cli/serve/server.ts";
import type { Measurement, Rounds } from "../section.ts";
import type { HttpClient } from "./http.ts";
import { inRounds, stepsPerSecond } from "./measure.ts";
import type { Batch, Source } from "./sensors.ts";

/** Enough to keep a server busy while replies and syncs are under way. */
export const TABLET_WRITERS = 8;

/** How often a system has turned its log into files, and merged those. */
export interface FileWork {
  readonly flushes: number;
  readonly compactions: number;
}

export type Sustained = Omit<Measurement, "name">;

export abstract class Contender {
  readonly http: HttpClient;
  /** Those of the writes that have been acknowledged. */
  pointsWritten = 0;

  constructor(http: HttpClient) {
    this.http = http;
  }

  async write(
    { path, body, contentType, points }: Batch,
    headers: Record<string, string> = {},
  ): Promise<void> {
    await this.http.send("POST", path, body, { "Content-Type": contentType, ...headers });
    this.pointsWritten += points;
  }

  /** Whatever it takes for readers to get what has been written. Most need nothing. */
  async release(): Promise<void> {}

  /** Since it started. Null for a system that makes no files. */
  async fileWork(): Promise<FileWork | null> {
    return null;
  }

  abstract pointsStored(): Promise<number>;
}

export function expectPoints(actual: number, expected: number, what: string): void {
  if (actual !== expected) throw new Error(`${actual} points were ${what}, and not ${expected}.`);
}

export function sumOf(numbers: readonly unknown[]): number {
  return numbers.reduce((sum: number, each) => sum + Number(each), 0);
}

/** Runs `work`, checks that all that it wrote is stored, and closes the client. */
export async function checked<C extends Contender, T>(
  contender: C,
  work: (contender: C) => Promise<T>,
): Promise<T> {
  try {
    const result = await work(contender);
    expectPoints(await contender.pointsStored(), contender.pointsWritten, "stored");
    return result;
  } finally {
    contender.http.close();
  }
}

export async function withDataDir<T>(work: (dataDir: string) => Promise<T>): Promise<T> {
  const dataDir = await mkdtemp(join(tmpdir(), "headrace-bench-"));
  try {
    return await work(dataDir);
  } finally {
    await rm(dataDir, { recursive: true, force: true });
  }
}

/** A Worker with no data yet, run as `npm start` runs it, for as long as `work` takes. */
export function withWorker<T>(
  options: Partial<Pick<ServerOptions, "config" | "inspectorPort" | "environment">>,
  work: (url: string) => Promise<T>,
): Promise<T> {
  return withDataDir(async (dataDir) => {
    const server = await startServer({
      host: "127.0.0.1",
      port: 0,
      dataDir,
      environment: {},
      ...options,
    });
    try {
      return await work(server.url);
    } finally {
      await server.stop();
    }
  });
}

/** Points acknowledged per second, for as long as `goesOn`. */
export async function writeWhile(
  contender: Contender,
  source: Source,
  writers: number,
  goesOn: (started: number, elapsedMs: number) => boolean,
): Promise<number> {
  let points = 0;
  const writes = await stepsPerSecond(writers, goesOn, (writer) => {
    const batch = source(writer);
    points = batch.points;
    return contender.write(batch);
  });
  return writes * points;
}

/** Millions of points per second. */
export async function writeFor(contender: Contender, source: Source, ms: number): Promise<number> {
  return (await writeWhile(contender, source, TABLET_WRITERS, (_, elapsed) => elapsed < ms)) / 1e6;
}

export function writeRates(
  contender: Contender,
  source: Source,
  rounds: Rounds,
): Promise<number[]> {
  return inRounds(rounds, (ms) => writeFor(contender, source, ms));
}

/** As `inRounds`, and says how many flushes and compactions ended after the warm-up. */
export async function sustain(
  contender: Contender,
  rounds: Rounds,
  round: (ms: number) => Promise<number>,
): Promise<Sustained> {
  let before: FileWork | null | undefined;
  const samples = await inRounds(rounds, async (ms) => {
    const sample = await round(ms);
    if (before === undefined) before = await contender.fileWork();
    return sample;
  });
  const after = await contender.fileWork();
  if (!before || !after) return { samples };
  const [flushes, compactions] = [
    after.flushes - before.flushes,
    after.compactions - before.compactions,
  ];
  return { samples, note: `${flushes} flushes and ${compactions} compactions` };
}

export function sustainedWrites(
  contender: Contender,
  source: Source,
  rounds: Rounds,
): Promise<Sustained> {
  return sustain(contender, rounds, (ms) => writeFor(contender, source, ms));
}
