/** `npm run keep-release`: keeps a data directory and a backup made by this version. */
import { existsSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join, relative } from "node:path";
import { parseArgs } from "node:util";
import { takeBackup } from "../../cli/backup/take.ts";
import { PROJECT_DIR } from "../../cli/serve/config.ts";
import { Headrace } from "../../clients/typescript/index.ts";
import { startRecorder } from "../support/service.ts";
import { archiveOf, backupIn, dataIn, freeze, pack, startRelease } from "./archive.ts";
import { storeBacklog } from "./backlog.ts";
import { storeAccounts, storeData, storeOldLog, storeRefusal } from "./data.ts";
import { storeFleets, storeSession, storeUnfinishedGrowth } from "./fleet.ts";
import type { Notes } from "./notes.ts";
import {
  storeDiscovery,
  storeHold,
  storeProcessors,
  storeStream,
  storeUnfinishedChanges,
} from "./under-way.ts";

async function make(directory: string): Promise<Uint8Array> {
  const vars = {
    HEADRACE_LOG_HOT_BYTES: "20000",
    HEADRACE_SECRET_KEY: "of a kept release",
    HEADRACE_TIMESTAMP_PRECISION_CHECK_ENABLED: "false",
  };
  const lists = { facts: [], steps: [], groups: [], pipes: [], outcomes: [], losses: [] };
  const notes: Notes = { stoppedAt: 0, vars, ...lists };
  const receiver = await startRecorder();
  const service = await startRelease(dataIn(directory), vars, receiver);
  try {
    const scene = { service, receiver, notes };
    await storeOldLog(scene);
    await storeData(scene);
    await storeAccounts(scene);
    await storeBacklog(scene);
    await storeProcessors(scene);
    await storeDiscovery(scene);
    await storeHold(scene);
    await storeStream(scene);
    await storeFleets(scene);
    await storeSession(scene);
    const client = new Headrace({ url: service.url, user: "root", password: "root" });
    await takeBackup(client, backupIn(directory));
    await storeUnfinishedGrowth(scene);
    await storeUnfinishedChanges(scene);
    await storeRefusal(scene);
    notes.stoppedAt = await freeze(service);
  } finally {
    await Promise.all([service.stop(), receiver.stop()]);
  }
  return pack(directory, notes);
}

const { replace } = parseArgs({ options: { replace: { type: "boolean" } } }).values;
const { version } = JSON.parse(readFileSync(join(PROJECT_DIR, "package.json"), "utf8"));
const archive = archiveOf(version);
const name = relative(PROJECT_DIR, archive);
if (existsSync(archive) && !replace) {
  console.error(
    `${name} is kept already. Raise the version in package.json. ` +
      `Only if ${version} has never been released, give --replace.`,
  );
  process.exit(1);
}
const directory = mkdtempSync(join(tmpdir(), "headrace-release-"));
try {
  const bytes = await make(directory);
  writeFileSync(archive, bytes);
  console.log(`Wrote ${name}, ${Math.round(bytes.length / 1000)} kB.`);
} finally {
  rmSync(directory, { recursive: true, force: true });
}
