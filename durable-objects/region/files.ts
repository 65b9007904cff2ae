import { isolateMemory } from "../../platform/budget.ts";
import type { Db } from "../../platform/database.ts";
import type { FileOptions } from "../../storage/files/file-jobs.ts";
import { RegionFiles } from "../../storage/files/region-files.ts";
import { SqliteFileStore } from "../../storage/files/sqlite-store.ts";

/** A region's files, recorded in the object's SQLite. */
export class SqliteRegionFiles extends RegionFiles {
  constructor(options: FileOptions & { readonly db: Db }) {
    super(options, {
      store: new SqliteFileStore(options.db),
      memory: isolateMemory,
      now: () => Date.now(),
      sleep: (ms) => scheduler.wait(ms),
    });
  }
}
