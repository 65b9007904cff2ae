import { join } from "node:path";
import { PROJECT_DIR } from "../cli/serve/config.ts";

/** The script that Node runs as wrangler: the pinned one, unless WRANGLER_BIN names another. */
export const WRANGLER_BIN: string =
  process.env.WRANGLER_BIN || join(PROJECT_DIR, "node_modules", "wrangler", "bin", "wrangler.js");
