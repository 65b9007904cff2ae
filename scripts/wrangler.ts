import { join } from "node:path";
import { PROJECT_DIR } from "../cli/serve/config.ts";

/** The script that Node runs as wrangler: the pinned one, unless WRANGLER_BIN names another. */
export const WRANGLER_BIN: string =
  process.env.WRANGLER_BIN || join(PROJECT_DIR, "node_modules", "wrangler", "bin", "wrangler.js");

/** wrangler announces telemetry in spite of `send_metrics = false`, unless this variable agrees. */
export const WRANGLER_ENV: NodeJS.ProcessEnv = { WRANGLER_SEND_METRICS: "false", ...process.env };
