/** Installs whichever programs the interop tests need and this machine lacks. */
import { join } from "node:path";
import { CACHE_DIR, debianPackages, run } from "../test/interop/support/tools.ts";

const TOOLS = [
  { command: "curl", args: ["--version"], debian: "curl" },
  { command: "git", args: ["--version"], debian: "git" },
  { command: "javac", args: ["-version"], debian: "default-jdk-headless" },
  { command: "mvn", args: ["-version"], debian: "maven" },
  { command: "openssl", args: ["version"], debian: "openssl" },
  { command: "python3", args: ["-c", "import ensurepip, venv"], debian: "python3-venv" },
];
const PACKAGES = [
  "chromium",
  "gnumeric",
  "iproute2",
  "mariadb-client-core",
  "mariadb-server-core",
  "mosquitto-clients",
  "postgresql",
  "r-base-core",
  "util-linux",
];
/** What Telegraf needs, which is newer than Debian's. */
const GO_MINOR_MIN = 25;

const outputOf = (command: string, args: string[]): Promise<string | null> =>
  run(command, args).catch(() => null);

if ((await outputOf("micromamba", ["--version"])) === null) {
  throw new Error("Install micromamba: it fetches Node 24, and Go if needed, from conda-forge.");
}

const missing: string[] = [];
for (const { command, args, debian } of TOOLS) {
  if ((await outputOf(command, args)) === null) missing.push(debian);
}
await debianPackages([...missing, ...PACKAGES]);

const goMinor = /go1\.(\d+)/.exec((await outputOf("go", ["version"])) ?? "")?.[1];
if (Number(goMinor ?? 0) < GO_MINOR_MIN) {
  // .ci/run has this directory on its PATH.
  const prefix = join(CACHE_DIR, "go");
  const go = `go>=1.${GO_MINOR_MIN}`;
  await run("micromamba", ["create", "--yes", "--prefix", prefix, "--channel", "conda-forge", go]);
}
