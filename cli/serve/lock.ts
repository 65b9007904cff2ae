/**
 * An exclusive lock on a directory, held as a listening socket. The system closes the socket
 * however its process ends, so unlike a file with a process id the lock is never left behind.
 */
import { once } from "node:events";
import { mkdir, rm, stat } from "node:fs/promises";
import { connect, createServer } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";

const RETRY_MS = 100;

export interface Lock {
  release(): Promise<void>;
}

/** Creates a data directory if need be and takes it, since two runtimes would corrupt it. */
export async function claimDataDir(dataDir: string): Promise<Lock> {
  await mkdir(dataDir, { recursive: true, mode: 0o700 });
  const lock = await tryLock(dataDir);
  if (lock !== null) return lock;
  throw new Error(
    `Another instance is using ${dataDir}. Stop it, or choose another directory with --data.`,
  );
}

/** Takes the lock, or gives null if a live process holds it. */
async function tryLock(directory: string): Promise<Lock | null> {
  // Named by inode, so that every spelling of the path meets the same lock.
  const { dev, ino } = await stat(directory, { bigint: true });
  const name = `headrace-lock-${dev}-${ino}`;
  if (process.platform === "linux") return listen(`\0${name}`);
  if (process.platform === "win32") return listen(`\\\\.\\pipe\\${name}`);
  // Elsewhere a socket has a file, which outlives a killed holder.
  const path = join(tmpdir(), name);
  const lock = await listen(path);
  if (lock !== null || (await answers(path))) return lock;
  await rm(path, { force: true });
  return listen(path);
}

export async function waitForLock(directory: string): Promise<Lock> {
  for (;;) {
    const lock = await tryLock(directory);
    if (lock !== null) return lock;
    await sleep(RETRY_MS);
  }
}

async function listen(address: string): Promise<Lock | null> {
  const server = createServer((socket) => socket.destroy());
  try {
    await once(server.listen(address).unref(), "listening");
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code === "EADDRINUSE") return null;
    throw error;
  }
  return { release: () => new Promise((resolve) => server.close(() => resolve())) };
}

async function answers(path: string): Promise<boolean> {
  const socket = connect(path);
  try {
    await once(socket, "connect");
    return true;
  } catch {
    return false;
  } finally {
    socket.destroy();
  }
}
