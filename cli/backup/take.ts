import { randomUUID } from "node:crypto";
import type { Headrace } from "../../clients/typescript/index.ts";
import { fail } from "../../core/errors.ts";
import { pages } from "../verify/deployment.ts";
import { BackupWriter, FORMAT, type Manifest } from "./directory.ts";

interface Definitions extends Omit<Manifest, "format" | "id" | "takenAt" | "points" | "files"> {
  /** A name for each database, table and column, which changes when that is dropped. */
  readonly shapes: readonly string[];
  readonly treeRegions: readonly string[];
}

interface Part {
  readonly database: string;
  readonly table: string | null;
  readonly file: string | null;
  readonly points: number;
  readonly devices: readonly unknown[];
}

export async function takeBackup(client: Headrace, directory: string): Promise<Manifest> {
  const definitions = (): Promise<Definitions> =>
    client.request("POST", "/v1/backup/definitions", {}, { idempotencyKey: randomUUID() });
  const takenAt = new Date().toISOString();
  const before = await definitions();
  const writer = await BackupWriter.create(directory);
  let points = 0;
  for await (const part of pages<Part>(client, "/v1/backup/data")) {
    if (part.file) await writer.add("tsfile", part, Buffer.from(part.file, "base64"));
    if (part.devices.length > 0)
      await writer.add("devices.json", part, JSON.stringify(part.devices));
    points += part.points;
  }
  // Read after the data, so that whatever was created meanwhile has its definition.
  const { shapes, treeRegions, ...after } = await definitions();
  const kept = new Set(shapes);
  if (!before.shapes.every((shape) => kept.has(shape))) {
    fail("UNAVAILABLE", "A database, table or column was dropped during the backup. Take another.");
  }
  for (const region of treeRegions) {
    for await (const { database, devices } of pages<Part>(client, "/v1/backup/series", {
      region,
    })) {
      if (devices.length === 0) continue;
      await writer.add("series.json", { database, table: null }, JSON.stringify(devices));
    }
  }
  return writer.finish({ format: FORMAT, id: randomUUID(), takenAt, points, ...after });
}
