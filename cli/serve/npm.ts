import { readFileSync } from "node:fs";

const CHECK_MS = 250;

/**
 * If this process is the npm script of that name, ends it when npm is gone. Whoever kills npm
 * means the script, but SIGKILL is never passed on, and Debian's shell passes on no signal.
 */
export function endWithNpm(script: string): void {
  if (process.env.npm_lifecycle_event !== script) return;
  const first = ancestry();
  setInterval(() => {
    if (ancestry() !== first) process.kill(process.pid, "SIGTERM");
  }, CHECK_MS).unref();
}

/** Our parent, and its parent too where a shell stands between npm and us. */
function ancestry(): string {
  try {
    const status = readFileSync(`/proc/${process.ppid}/stat`, "utf8");
    return `${process.ppid} ${/^\d+ \((?:da)?sh\) \S (\d+)/.exec(status)?.[1]}`;
  } catch {
    return String(process.ppid);
  }
}
