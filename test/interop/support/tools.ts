/** Fetches what the real peers need from the usual registries, once, into an ignored cache. */
import { spawn } from "node:child_process";
import { createHash } from "node:crypto";
import { existsSync } from "node:fs";
import { mkdir, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { waitForLock } from "../../../cli/serve/lock.ts";

export { freePort } from "../../../cli/serve/ports.ts";

export const CACHE_DIR: string = fileURLToPath(new URL("../../../.cache", import.meta.url));

/** Enough of a failed command's output to show its cause. */
const OUTPUT_TAIL_CHARS = 8000;

export interface RunOptions {
  cwd?: string;
  /** Added to this process's environment. */
  env?: Record<string, string>;
  /** Written to the command's standard input. */
  input?: string | Uint8Array;
  timeoutMs?: number;
}

/** Runs a command with no shell and gives its standard output. Any other exit than 0 throws. */
export function run(command: string, args: string[], options: RunOptions = {}): Promise<string> {
  return new Promise((resolve, reject) => {
    const child = spawn(command, args, {
      cwd: options.cwd,
      env: { ...process.env, ...options.env },
      timeout: options.timeoutMs,
      killSignal: "SIGKILL",
    });
    const stdout: Buffer[] = [];
    const stderr: Buffer[] = [];
    child.stdout.on("data", (chunk: Buffer) => stdout.push(chunk));
    child.stderr.on("data", (chunk: Buffer) => stderr.push(chunk));
    child.on("error", (error) => reject(new Error(`Cannot run ${command}: ${error.message}`)));
    child.on("close", (code, signal) => {
      if (code === 0) return resolve(Buffer.concat(stdout).toString());
      const tail = Buffer.concat([...stdout, ...stderr])
        .toString()
        .slice(-OUTPUT_TAIL_CHARS);
      reject(new Error(`${command} ${args.join(" ")} ended with ${signal ?? code}:\n${tail}`));
    });
    // A command may end without reading its input; its exit status tells whether that was wrong.
    child.stdin.on("error", () => {}).end(options.input);
  });
}

/** Gives a directory that `fill` has filled from `recipe`. Concurrent callers fill it once. */
async function cached(
  name: string,
  recipe: unknown,
  fill: (directory: string) => Promise<unknown>,
): Promise<string> {
  const digest = createHash("sha256").update(JSON.stringify(recipe)).digest("hex").slice(0, 12);
  const directory = join(CACHE_DIR, `${name}-${digest}`);
  const marker = join(directory, ".complete");
  if (existsSync(marker)) return directory;
  await mkdir(directory, { recursive: true });
  const lock = await waitForLock(directory);
  try {
    if (!existsSync(marker)) {
      await fill(directory);
      await writeFile(marker, "");
    }
  } finally {
    await lock.release();
  }
  return directory;
}

/**
 * Gives a Java class path (`<directory>/*`) of the artifacts and their run-time dependencies.
 * A coordinate is `group:artifact:version` and an exclusion is `group:artifact`.
 */
export async function mavenClasspath(
  name: string,
  coordinates: string[],
  exclusions: string[] = [],
): Promise<string> {
  const pom = pomOf(coordinates, exclusions);
  const directory = await cached(`maven-${name}`, pom, async (cwd) => {
    await writeFile(join(cwd, "pom.xml"), pom);
    const goal = "org.apache.maven.plugins:maven-dependency-plugin:3.6.1:copy-dependencies";
    await run("mvn", ["-B", "-q", goal, "-DoutputDirectory=lib", "-DincludeScope=runtime"], {
      cwd,
    });
  });
  return join(directory, "lib", "*");
}

function pomOf(coordinates: string[], exclusions: string[]): string {
  const elements = (coordinate: string): string =>
    coordinate
      .split(":")
      .map((part, at) => {
        const tag = ["groupId", "artifactId", "version"][at];
        return `<${tag}>${part}</${tag}>`;
      })
      .join("");
  const excluded = exclusions.map((each) => `<exclusion>${elements(each)}</exclusion>`).join("");
  const dependencies = coordinates.map(
    (each) => `<dependency>${elements(each)}<exclusions>${excluded}</exclusions></dependency>`,
  );
  return `<project><modelVersion>4.0.0</modelVersion>${elements("headrace:peer:0")}
<dependencies>${dependencies.join("\n")}</dependencies></project>\n`;
}

/** Gives the `python` of a virtual environment that holds the requirements. */
export async function pythonWith(name: string, requirements: string[]): Promise<string> {
  const pythonIn = (directory: string): string => join(directory, "venv", "bin", "python");
  return pythonIn(
    await cached(`python-${name}`, requirements, async (directory) => {
      await run("python3", ["-m", "venv", "--clear", join(directory, "venv")]);
      if (requirements.length === 0) return;
      await run(pythonIn(directory), ["-m", "pip", "install", "--quiet", ...requirements]);
    }),
  );
}

/** Installs those of the Debian packages that are missing, which takes root or sudo. */
export async function debianPackages(names: string[]): Promise<void> {
  const installed = await Promise.all(
    names.map((name) =>
      run("dpkg-query", ["--status", name]).then(
        (status) => status.includes("Status: install ok installed"),
        () => false,
      ),
    ),
  );
  const missing = names.filter((_, at) => !installed[at]);
  if (missing.length === 0) return;
  const directory = join(CACHE_DIR, "apt");
  await mkdir(directory, { recursive: true });
  const lock = await waitForLock(directory);
  try {
    await aptGet(["update"]);
    await aptGet(["install", "--yes", "--no-install-recommends", ...missing]);
  } finally {
    await lock.release();
  }
}

function aptGet(args: string[]): Promise<string> {
  const command = ["DEBIAN_FRONTEND=noninteractive", "apt-get", "-o", "DPkg::Lock::Timeout=300"];
  return process.getuid?.() === 0
    ? run("env", [...command, ...args])
    : run("sudo", ["--non-interactive", "env", ...command, ...args]);
}
