import { mkdtemp, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { expect, test } from "vitest";
import {
  dropAfterTest,
  execute,
  expectSameSamples,
  peers,
  sampleTablets,
  startPeers,
} from "./peers.ts";

startPeers();

const DEVICES = 300;
const WEEK_MS = 604_800_000;

test.for([
  ["root.loaded", 42],
  ["loaded", 42 * DEVICES],
])("IoTDB LOADs the files of %s and returns the same rows", async ([database, rows]) => {
  const { service, theirs, iotdb } = peers;
  dropAfterTest(database);
  // IoTDB cuts a file at each week, for which it decodes and encodes our pages.
  const times = Array.from({ length: 40 }, (_, row) => (row - 1) * Math.floor(WEEK_MS / 30));
  await service.write(...sampleTablets(database, times, 0, DEVICES));
  await service.tree("FLUSH");
  await service.table("FLUSH");
  await service.write(...sampleTablets(database, [times[3], 7, times[39] + 1], 2, DEVICES));
  await service.tree("FLUSH");
  await service.table("FLUSH");

  const { files } = await service.ok("GET", `/v1/files?database=${database}`);
  expect(new Set(files.map((file) => file.sequence))).toEqual(new Set([true, false]));
  const isTable = !database.startsWith("root.");
  if (isTable) await execute(theirs, `CREATE DATABASE ${database}`, "");
  for (const { name, url } of files) {
    const path = join(await mkdtemp(join(iotdb.homeDir, "load-")), name);
    await writeFile(path, await service.ok("GET", url));
    await execute(theirs, `LOAD '${path}'`, isTable ? database : undefined);
  }
  expect(await expectSameSamples(database)).toBe(rows);
});
