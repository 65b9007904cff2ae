import { mkdirSync } from "node:fs";
import { homedir } from "node:os";
import { join } from "node:path";

/** The path of something that the command remembers between runs, in a private directory. */
export function statePath(name: string): string {
  const directory = join(
    process.env.XDG_STATE_HOME || join(homedir(), ".local", "state"),
    "headrace",
  );
  mkdirSync(directory, { recursive: true, mode: 0o700 });
  return join(directory, name);
}
