// Runs before `npm start` and `npm test`, in plain JavaScript because nothing is installed yet.
import { spawnSync } from "node:child_process";
import { mkdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";

const LOCK_FILE = ".cache/install.pid";
const RETRY_MS = 200;

/** @param {string} file */
function readJson(file) {
  return JSON.parse(readFileSync(file, "utf8"));
}

/** npm writes its record of node_modules last, so an interrupted install does not count. */
function isInstalled() {
  try {
    const installed = readJson("node_modules/.package-lock.json").packages;
    const locked = readJson("package-lock.json").packages;
    return Object.keys({ ...locked[""].dependencies, ...locked[""].devDependencies })
      .map((name) => `node_modules/${name}`)
      .every((path) => installed[path]?.version === locked[path].version);
  } catch {
    return false;
  }
}

/** Several instances may start at once from a fresh clone, and only one may install. */
async function lock() {
  mkdirSync(".cache", { recursive: true });
  for (;;) {
    try {
      return writeFileSync(LOCK_FILE, String(process.pid), { flag: "wx" });
    } catch (error) {
      if (/** @type {NodeJS.ErrnoException} */ (error).code !== "EEXIST") throw error;
    }
    await sleep(RETRY_MS);
    if (isAbandoned()) rmSync(LOCK_FILE, { force: true });
  }
}

function isAbandoned() {
  try {
    process.kill(readJson(LOCK_FILE), 0); // Signal 0 only asks whether the process exists.
    return false;
  } catch (error) {
    return /** @type {NodeJS.ErrnoException} */ (error).code !== "ENOENT";
  }
}

if (!isInstalled()) {
  await lock();
  if (!isInstalled()) {
    console.error("Installing dependencies...");
    // No dependency needs its script, and a clone has no use for the build that ours would start.
    const command = "npm install --no-save --include=dev --ignore-scripts";
    const npm = spawnSync(command, { shell: true, stdio: "inherit" });
    process.exitCode = npm.status ?? 1;
  }
  rmSync(LOCK_FILE, { force: true });
}
