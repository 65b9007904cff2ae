/** wrangler's build step: writes the console where the Worker imports it from. */
import { mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { buildConsole, CONSOLE_DIR } from "../cli/serve/console.ts";

const { output } = await buildConsole();
mkdirSync(CONSOLE_DIR, { recursive: true });
for (const [name, text] of Object.entries(output)) writeFileSync(join(CONSOLE_DIR, name), text);
