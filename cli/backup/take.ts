import { randomUUID } from "node:crypto";
import type { Headrace } from "../../clients/typescript/index.ts";
import { fail } from "../../core/errors.ts";
import { pages } from "../verify/deployment.ts";
import { BackupWriter, FORMAT, type Manifest } from "./directory.ts";

interface Definitions extends Omit<Manifest, "format" | "id" | "takenAt" | "points" | "files"> {
  /** A name for each database, table and column. */
  readonly shapes: readonly string[];
  readonly treeRegions: readonly string[];
}

interface Part {
  readonly database: string;
  readonly table: string | null;
  readonly file: string | null;
  readonly points: number;
  readonly devices: readonly unknown[];
  readonly shapes: readonly string[];
}

interface SeriesPart extends Pick<Part, "database" | "devices"> {
  /** All that the database has now. */
  readonly regions?: readonly string[];
}

export async function takeBackup(client: Headrace, directory: string): Promise<Manifest> {
  const takenAt = new Date().toISOString();
  const writer = await BackupWriter.create(directory);
  const needed = new Set<string>();
  let points = 0;
  for await (const part of pages<Part>(client, "/v1/backup/data")) {
    if (part.file) await writer.add("tsfile", part, Buffer.from(part.file, "base64"));
    if (part.devices.length > 0)
      await writer.add("devices.json", part, JSON.stringify(part.devices));
    for (const shape of part.shapes) needed.add(shape);
    points += part.points;
  }
  // Read after the data, so that whatever was created meanwhile has its definition.
  const { shapes, treeRegions, ...after } = await client.request<Definitions>(
    "POST",
    "/v1/backup/definitions",
    {},
    { idempotencyKey: randomUUID() },
  );
  const kept = new Set(shapes);
  if (![...needed].every((shape) => kept.has(shape))) {
    fail(
      "UNAVAILABLE",
      "A database, table or column was dropped or given another type during the backup. Take another.",
    );
  }
  const regions = new Set(treeRegions);
  for (const region of regions) {
    for await (const page of pages<SeriesPart>(client, "/v1/backup/series", { region })) {
      const { database, devices } = page;
      for (const id of page.regions ?? []) regions.add(id);
      if (devices.length === 0) continue;
      await writer.add("series.json", { database, table: null }, JSON.stringify(devices));
    }
  }
  for await (const { removals } of pages<{ removals: unknown[] }>(client, "/v1/backup/removals")) {
    if (removals.length > 0)
      await writer.add("removals.json", { database: "", table: null }, JSON.stringify(removals));
  }
  return writer.finish({ format: FORMAT, id: randomUUID(), takenAt, points, ...after });
}
