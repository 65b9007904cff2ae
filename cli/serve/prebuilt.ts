/** Takes the place of bundle.ts in the package, which ships the Worker built and has no bundler. */
import { readFile } from "node:fs/promises";
import { join } from "node:path";
import { PROJECT_DIR } from "./config.ts";

export const PREBUILT_WORKER: string = join(PROJECT_DIR, "dist", "worker.js");

export function bundleForServing(): Promise<string> {
  return readFile(PREBUILT_WORKER, "utf8");
}
