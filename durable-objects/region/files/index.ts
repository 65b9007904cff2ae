import { ByteBudget } from "../../../core/budget.ts";
import { MIB } from "../../../core/limits.ts";
import { isolateBudget } from "../../common/budget.ts";
import type { Db } from "../../common/database.ts";
import { FileKeeper } from "./keeper.ts";
import { SqliteFileStore } from "./sqlite-store.ts";
import type { FileOptions } from "./workshop.ts";

/** Room for the largest flush or merge. */
const FILE_WORK_BYTES = 40 * MIB;

// This share of the isolate's budget is set aside for good. Were readers able to fill it with
// prefetched log, the flush would wait for them, and writers for the flush.
isolateBudget.reserve(FILE_WORK_BYTES, 0, Number.POSITIVE_INFINITY);
const fileBudget = new ByteBudget(FILE_WORK_BYTES);

/** A region's files, recorded in the object's SQLite. */
export class RegionFiles extends FileKeeper {
  constructor(options: FileOptions & { readonly db: Db }) {
    super(options, {
      store: new SqliteFileStore(options.db),
      budget: fileBudget,
      now: () => Date.now(),
      sleep: (ms) => new Promise((resolve) => setTimeout(resolve, ms)),
    });
  }
}
