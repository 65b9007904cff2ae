import { isolateBudget } from "../../common/budget.ts";
import type { Db } from "../../common/database.ts";
import { FileKeeper, type FileOptions } from "./keeper.ts";
import { SqliteFileStore } from "./sqlite-store.ts";

/** A region's files, recorded in the object's SQLite. */
export class RegionFiles extends FileKeeper {
  constructor(options: FileOptions & { readonly db: Db }) {
    super(options, {
      store: new SqliteFileStore(options.db),
      budget: isolateBudget,
      now: () => Date.now(),
      sleep: (ms) => new Promise((resolve) => setTimeout(resolve, ms)),
    });
  }
}
