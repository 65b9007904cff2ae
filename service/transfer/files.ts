import { readScope } from "../../core/auth/checks.ts";
import { fail, quoted } from "../../core/errors.ts";
import { settingsOf } from "../../core/settings.ts";
import { ALL_TIME } from "../../core/time.ts";
import { mapAhead } from "../../query/execute/read-ahead.ts";
import type { LiveRegion } from "../../rpc/catalog.ts";
import { regionAt } from "../../rpc/region.ts";
import { watchForDamage } from "../../rpc/region-data.ts";
import {
  type FileKey,
  type FilePage,
  fileKeyOf,
  fileName,
  PAGE_FILES_MAX,
} from "../../storage/files/manifest.ts";
import { exportFile, tabletsToTsFile } from "../../storage/scan/export.ts";
import type { Caller } from "../caller.ts";
import { visibleRegions } from "../status/regions.ts";

async function readableRegions(call: Caller): Promise<LiveRegion[]> {
  const scope = readScope(call.principal);
  return (await visibleRegions(call)).filter(({ model, database }) =>
    scope.mayTouch(model, database),
  );
}

/** The regions whose first pages are asked for at once, and the size of those. */
const REGIONS_AHEAD = 16;
const FIRST_PAGE_FILES = 128;

export const FILE_CURSOR = /^(.+):(\d{1,16}):(\d{1,16})$/;

export interface ListedFile {
  readonly region: string;
  readonly id: number;
  readonly name: string;
  /** As `after`, it gives the files that follow this one. */
  readonly cursor: string;
  /** The count of regions of a database that has grown. */
  readonly grownTo?: number;
}

/** Each region's as of one moment, in the order in which later values come last. */
export async function* listFiles(
  call: Caller,
  { database: wanted, replica, after }: { database?: string; replica?: string; after?: string },
): AsyncGenerator<ListedFile> {
  const regions = (await readableRegions(call)).filter(
    ({ model, database, ref }) =>
      ref.replica === replica &&
      (!wanted || database === (model === "table" ? wanted.toLowerCase() : wanted)),
  );
  const [, resumed, ...key] = after?.match(FILE_CURSOR) ?? [];
  const from = resumed ? regions.findIndex(({ id }) => id === resumed) : 0;
  if (from < 0)
    fail("INVALID_REQUEST", `${quoted(resumed)} is not among these regions. List from the start.`);
  const pageOf = (
    { ref }: LiveRegion,
    after: FileKey | null,
    edition?: number,
  ): Promise<FilePage | null> => {
    const limit = edition === undefined ? FIRST_PAGE_FILES : PAGE_FILES_MAX;
    return regionAt(call.env, ref).filePage(ref, { order: "flush", after, limit, edition });
  };
  const firstPages = mapAhead(regions.slice(from), REGIONS_AHEAD, async (region) => ({
    region,
    first: await pageOf(region, region.id === resumed ? key : null),
  }));
  for await (const { region, first } of firstPages) {
    const { id, database, model, databaseId } = region;
    const added = regions.filter((it) => it.databaseId === databaseId && it.ref.addedTo);
    const grownTo =
      added.length > 0 ? Math.max(...added.map((it) => it.ref.number)) + 1 : undefined;
    for (
      let page = first;
      page;
      page = page.next && (await pageOf(region, page.next, page.edition))
    ) {
      yield* page.files.map((file) => ({
        region: id,
        database,
        model,
        name: fileName(file),
        sequence: file.sequence,
        bytes: file.bytes,
        points: file.points,
        progressIndex: file.progressIndex,
        startTime: BigInt(file.range.start),
        endTime: BigInt(file.range.end),
        origin: file.origin,
        id: file.id,
        cursor: [id, ...fileKeyOf(file, "flush")].join(":"),
        grownTo,
      }));
    }
  }
}

/** Without what has been deleted, or what the user may not read. */
export async function readFile(
  call: Caller,
  regionId: string,
  fileId: number,
  name: string,
  grownTo?: number,
): Promise<Uint8Array> {
  const { env, principal } = call;
  const region = (await readableRegions(call)).find(({ id }) => id === regionId);
  const found = region && (await regionAt(env, region.ref).file(region.ref, fileId, grownTo));
  if (!region || !found || fileName(found.file) !== name) {
    fail(
      "FILE_NOT_FOUND",
      `There is no file ${quoted(name)}. It may have been compacted, or its database given more regions: list the files again.`,
    );
  }
  const exported = exportFile({
    ...found,
    bucket: env.FILES,
    precision: settingsOf(env).precision,
    now: Date.now(),
    scope: principal.root ? null : readScope(principal),
    range: ALL_TIME,
  });
  const bytes = await watchForDamage(env, region.ref, exported);
  return bytes ?? tabletsToTsFile([]);
}
