/** Runs a server from a Debian package. It is only unpacked, since installing would start it too. */
import { spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync } from "node:fs";
import { mkdir, readdir } from "node:fs/promises";
import { join } from "node:path";
import { CACHE_DIR, run } from "../../test/interop/support/tools.ts";
import { withDataDir } from "./contender.ts";

export const HOST = "127.0.0.1";

export async function debianProgram(packageName: string, path: string): Promise<string> {
  const directory = join(CACHE_DIR, `debian-${packageName}`);
  const program = join(directory, path);
  if (existsSync(program)) return program;
  await mkdir(directory, { recursive: true });
  await withDataDir(async (cwd) => {
    await run("apt-get", ["download", packageName], { cwd });
    await run("dpkg-deb", ["--extract", ...(await readdir(cwd)), directory], { cwd });
  });
  return program;
}

/** The system kills the program when this process ends, however that happens. */
export async function withDaemon<T>(command: string[], work: () => Promise<T>): Promise<T> {
  const daemon = spawn("setpriv", ["--pdeathsig", "KILL", ...command], { stdio: "ignore" });
  await once(daemon, "spawn");
  const ended = once(daemon, "exit");
  try {
    return await work();
  } finally {
    daemon.kill("SIGKILL");
    await ended;
  }
}
